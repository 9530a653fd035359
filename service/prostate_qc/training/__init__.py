"""Training the networks: one file for each, and the loop that they share."""
