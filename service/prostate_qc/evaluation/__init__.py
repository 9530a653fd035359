"""Trials of the models against known answers, and their reports."""
