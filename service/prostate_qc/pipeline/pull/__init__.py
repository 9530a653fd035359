"""Fetching past exams from PACS into the running service."""
