"""The listener and the two workers."""
