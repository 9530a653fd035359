"""The data folder: received objects, what was made from them, and what a crash left."""
