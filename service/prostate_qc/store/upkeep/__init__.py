"""Looking after what is stored: backups, retention, erasure, and proof that it can be written."""
