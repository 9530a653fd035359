"""The values that every layer shares: what was measured, what it means, and the public documents."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, WithJsonSchema, model_validator


class Value(BaseModel):
    """An immutable record that survives a round trip through JSON."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Recommendation(StrEnum):
    """Listed from best to worst."""

    ACCEPT = "accept"
    REVIEW = "review"
    RESCAN = "rescan"
    CANNOT_ASSESS = "cannot_assess"


class StudyState(StrEnum):
    RECEIVING = "receiving"
    WAITING_FOR_T2 = "waiting_for_t2"
    WAITING_FOR_DWI = "waiting_for_dwi"
    PROCESSING = "processing"
    ASSESSED = "assessed"
    FAILED = "failed"
    IGNORED = "ignored"


class AttemptState(StrEnum):
    RECEIVING = "receiving"
    PROCESSING = "processing"
    ASSESSED = "assessed"
    FAILED = "failed"


class Role(StrEnum):
    T2 = "t2"
    DWI = "dwi"
    ADC = "adc"
    CALCULATED_DWI = "calculated_dwi"
    OTHER = "other"


class PhaseAxis(StrEnum):
    """As in DICOM (0018,1312): `row` runs along a row (array axis x), `col` along a column (y)."""

    ROW = "row"
    COL = "col"


class Purpose(StrEnum):
    """What an attempt was acquired for. Attempts with the same purpose are alternatives."""

    ADC = "adc"
    HIGH_B = "high_b"


class Readout(StrEnum):
    SINGLE_SHOT = "single_shot"
    MULTI_SHOT = "multi_shot"
    NON_EPI = "non_epi"


class Cause(StrEnum):
    RECTAL_GAS = "rectal_gas"
    IMPLANT = "implant"
    MOTION = "motion"
    COVERAGE = "coverage"
    UNCLEAR = "unclear"


class Remedy(StrEnum):
    """What a scanner can offer against distortion; a site lists them per scanner."""

    EMPTY_RECTUM = "empty_rectum"
    SWAP_PHASE = "swap_phase"
    RESHIM = "reshim"
    MULTI_SHOT = "multi_shot"
    NON_EPI = "non_epi"
    LOWER_FIELD = "lower_field"


ScannerTime = Annotated[
    datetime, WithJsonSchema({"type": "string", "description": "The scanner's clock: ISO 8601 with no zone"})
]
PhaseDirection = Literal["left-right", "anterior-posterior"]


class Note(Value):
    """A stable code for programs and a sentence for people."""

    code: str
    text: str


class Limits(Value):
    """The policy's thresholds, in mm. The first two apply to `local_p95_mm`."""

    acceptable_mm: float = Field(3.0, gt=0)
    severe_mm: float = Field(5.0, gt=0)
    bulk_shift_mm: float = Field(8.0, gt=0)

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.acceptable_mm > self.severe_mm:
            raise ValueError("acceptable_mm must not exceed severe_mm")
        return self


class Displacement(Value):
    local_p95_mm: float | None = None
    posterior_p95_mm: float | None = None
    bulk_shift_mm: float | None = None


class SliceFactors(Value):
    """AutoIQ's factors on one slice, `position_mm` along the T2's slice normal."""

    position_mm: float
    segmentation_factor: float | None
    registration_factor_mm: float | None


class Measurements(Value):
    """All that the models read from one T2 and DWI. What could not be measured is None."""

    model_version: str
    images_used: str = Field(description="The diffusion images behind the figures, such as 'b=50' or 'ADC'")
    gland_volume_ml: float | None = None
    uncovered_fraction: float | None = Field(None, description="Share of the gland outside the DWI")
    t2_cut: float | None = Field(None, description="The gland's area on the T2's end slices, over its widest")
    displacement: Displacement = Displacement()
    uncertainty_mm: float | None = Field(None, description="Expected error where the warp is largest")
    match: float | None = Field(None, description="The probability that the DWI shows the T2's gland")
    signal_fault_ml: float | None = Field(None, description="Largest patch of pile-up or void in the gland")
    segmentation_factor: float | None = None
    registration_factor_mm: float | None = None
    slices: list[SliceFactors] = []
    phase_direction: PhaseDirection | None = None
    cause: Cause = Field(Cause.UNCLEAR, description="What the local warp looks like: gas, implant or unclear")
    embedding: list[float] | None = None


class Acquisition(Value):
    """What the headers say about one attempt and its T2."""

    purpose: Purpose = Purpose.ADC
    readout: Readout | None = None
    field_strength_t: float | None = None
    acquired_at: ScannerTime | None = None
    series_uids: list[str] = Field([], description="Every series of the attempt, derived maps included")
    series_number: int | None = None
    faults: list[Note] = Field([], description="A hole, unequal slices per b-value…: never accepted")
    protocol: list[Note] = []


class Neighbour(Value):
    assessment_id: str
    label: str
    distance: float


class PrototypeEvidence(Value):
    distances: dict[str, float] = Field(description="1 − cosine to each class's prototype")
    probability: float = Field(description="Of the worse class")
    prototype_set: str = Field(description="The version of the set that answered")
    nearest: list[Neighbour] = []


class Finding(Value):
    """The outcome of one attempt: a pure function of volumes, models and policy."""

    recommendation: Recommendation | None = None
    reasons: list[Note] = []
    cause: Cause | None = Field(None, description="Why the scan was not accepted")
    rescan_probability: float | None = None
    segmentation_factor: float | None = None
    registration_factor_mm: float | None = None
    displacement: Displacement = Displacement()
    prototypes: dict[str, PrototypeEvidence] = {}
    slices: list[SliceFactors] = []
    gland_volume_ml: float | None = None
    phase_direction: PhaseDirection | None = None
    images_used: str | None = None
    model_version: str | None = None
    ensemble_version: str | None = None
    policy: Limits | None = None


class AssessmentDocument(Finding):
    id: str
    t2_series_uid: str | None
    dwi_series_uid: str
    state: AttemptState
    advice: list[Note] = []
    protocol: list[Note] = []
    purpose: Purpose = Purpose.ADC
    readout: Readout | None = None
    field_strength_t: float | None = None
    dwi_series_number: int | None = None
    acquired_at: ScannerTime | None = None


class SeriesDocument(Value):
    series_instance_uid: str
    series_number: int | None
    description: str
    role: Role
    b_values: list[float]
    rows: int | None
    columns: int | None
    slices: int
    phase_axis: PhaseAxis | None
    notes: list[Note] = Field([], description="Why the series is unreadable, incomplete or set aside")


class StudyDocument(Value):
    study_instance_uid: str
    patient_id: str
    patient_name: str
    accession_number: str
    scanner: str
    state: StudyState
    revision: int
    recommendation: Recommendation | None
    reasons: list[Note] = Field([], description="What the study waits for, or why it has no assessment")
    comparison: list[Note] = Field([], description="How repeats compare, and which series to read")
    deciding_assessment_id: str | None = Field(None, description="The attempt behind the recommendation")
    acquired_at: ScannerTime | None = Field(None, description="The scanner's clock at the latest series")
    last_received_at: datetime | None = None
    series: list[SeriesDocument]
    assessments: list[AssessmentDocument]
