"""What keeps the roles running: supervisor, workers, sandboxes, heartbeats and logs."""
