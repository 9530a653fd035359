"""Gland outlines, the displacement field, AutoIQ's factors and the prototypical network."""
