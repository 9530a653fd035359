"""A phantom, and real anatomy under simulated distortion and faults."""
