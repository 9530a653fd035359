"""Faults at graded severities, and harmless things that look like them, laid over real or drawn scans."""
