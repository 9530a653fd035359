"""Assessing a folder or a zip of exams without a server, and the Python API."""
