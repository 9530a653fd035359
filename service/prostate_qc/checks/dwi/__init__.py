"""Checks of the diffusion images that will be read, on their acquired pixels."""
