"""Checks of a T2 on its own."""
