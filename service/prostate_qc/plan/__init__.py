"""From series to scans: which belong together, which T2 each DWI is paired with, and their protocol."""
