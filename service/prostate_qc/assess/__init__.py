"""From series to attempts, and from measurements to a recommendation. Never imports torch."""
