"""The displacement between a T2 and a DWI, and the figures drawn from it."""
