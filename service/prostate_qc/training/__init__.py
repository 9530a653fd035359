"""Phantom, distortion simulator, network training and evaluation."""
