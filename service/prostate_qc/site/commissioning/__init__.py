"""Proving the service on one scanner, and noticing when that scanner changes."""
