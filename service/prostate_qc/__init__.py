"""Distortion checks for prostate diffusion MRI. For research use: not a medical device."""
