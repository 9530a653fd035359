"""What the networks read from a T2 and a DWI. Knowing its shape needs no torch."""

from pydantic import Field

from prostate_qc.results import Cause, Place, WarpFigures


class Measurements(WarpFigures):
    """What could not be measured is None."""

    model_version: str = ""
    images_used: str = Field(description="The image that led the measurement, such as 'b=50' or 'ADC'")
    gland_volume_ml: float | None = None
    uncovered_fraction: float | None = Field(None, description="Share of the gland outside the DWI")
    match: float | None = Field(None, description="The probability that the DWI shows the T2's gland")
    signal_fault_ml: float | None = Field(None, description="Largest patch of pile-up or void in the gland")
    signal_fault_place: Place | None = None
    sure_motion_mm: float | None = Field(None, description="The part of the shift that drift cannot cause")
    b_value_disagreement_mm: float | None = Field(
        None, description="How far the fields read from the scan's images differ: the p95 in the gland"
    )
    cause: Cause = Field(Cause.UNCLEAR, description="What the local warp looks like: gas, implant or unclear")
    embedding: list[float] | None = None
