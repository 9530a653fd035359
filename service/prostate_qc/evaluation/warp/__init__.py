"""Trials of the measurement of warp against known answers, and their report."""
