"""From checks to a recommendation, advice and the study document."""
