"""The REST API and the technologist's page."""
