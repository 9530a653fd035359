"""Readers' grades of scans: giving them, their consensus, import and export."""
