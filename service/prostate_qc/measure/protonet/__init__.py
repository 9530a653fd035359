"""The few-shot prototypical network."""
