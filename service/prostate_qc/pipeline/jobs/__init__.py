"""What the workers do, and how a study moves from one job to the next."""
