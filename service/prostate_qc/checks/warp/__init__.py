"""Checks of a DWI against its T2, from what the networks measured."""
