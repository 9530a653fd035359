"""The prostate-qc command."""
