"""Timings and comparisons with peers. README.md says how to run them."""

from prostate_qc.cores import share_cores

share_cores()  # as the product does, before numpy and torch are loaded
