"""The networks, and what they and plain physics measure."""
