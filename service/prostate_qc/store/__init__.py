"""Tables, queries and files on disk."""
