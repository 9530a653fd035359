"""Volumes in patient space: alignment, resampling and pictures."""
