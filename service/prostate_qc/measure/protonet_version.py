"""The old home of two names that are now in `bundle`. It goes once nothing imports it."""

from prostate_qc.measure.bundle import PROTONET as WEIGHTS
from prostate_qc.measure.bundle import embedder_version

__all__ = ["WEIGHTS", "embedder_version"]
