"""The values that every layer shares: what was measured, what it means, and the public documents."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated, Any, Literal, Self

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
    WAITING_FOR_CONFIRMATION = "waiting_for_confirmation"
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


class PhaseDirection(StrEnum):
    """The phase-encoding axis in the patient. `PhaseAxis` is only what a header or a user states."""

    LEFT_RIGHT = "left-right"
    ANTERIOR_POSTERIOR = "anterior-posterior"

    @property
    def axis(self) -> int:
        """Which of an upright grid's axes it runs along: 0 for x, 1 for y."""
        return list(PhaseDirection).index(self)

    @property
    def other(self) -> "PhaseDirection":
        return list(PhaseDirection)[1 - self.axis]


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
    NOISE = "noise"
    COIL = "coil"
    RESOLUTION = "resolution"
    ARTEFACT = "artefact"
    PROTOCOL = "protocol"
    UNCLEAR = "unclear"


class Remedy(StrEnum):
    """What a scanner can offer against a fault; a site lists them per scanner."""

    EMPTY_RECTUM = "empty_rectum"
    SWAP_PHASE = "swap_phase"
    RESHIM = "reshim"
    MULTI_SHOT = "multi_shot"
    NON_EPI = "non_epi"
    LOWER_FIELD = "lower_field"
    ANTISPASMODIC = "antispasmodic"


ScannerTime = Annotated[
    datetime, WithJsonSchema({"type": "string", "description": "The scanner's clock: ISO 8601 with no zone"})
]


class Note(Value):
    """A stable code for programs and a sentence for people."""

    code: str
    text: str


class Bounds(Value):
    """The values from which a check is marginal, and from which it fails. Null means never."""

    model_config = ConfigDict(extra="forbid")

    marginal: float | None = None
    fail: float | None = None


class Limits(Value):
    """The policy's thresholds. The first two apply to `local_p95_mm`; docs/methods.md gives their origin."""

    acceptable_mm: float = Field(3.0, gt=0)
    severe_mm: float = Field(5.0, gt=0)
    bulk_shift_mm: float = Field(8.0, gt=0)
    checks: dict[str, Bounds] = Field({}, description="By check code: bounds in place of the check's own")

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.acceptable_mm > self.severe_mm:
            raise ValueError("acceptable_mm must not exceed severe_mm")
        return self

    def __hash__(self) -> int:
        return hash(self.model_dump_json())


class CheckStatus(StrEnum):
    PASS = "pass"
    MARGINAL = "marginal"
    FAIL = "fail"
    NOT_JUDGED = "not_judged"


class Place(Value):
    """Where a check found what it measured."""

    image: str = Field(description="`T2`, `ADC`, `b=800`, `calculated b=1400`…")
    point_mm: tuple[float, float, float] = Field(description="In patient coordinates (LPS)")
    radius_mm: float | None = Field(None, description="Of a patch round the point; null for its whole slice")


class CheckResult(Value):
    """What one check found on one scan."""

    code: str
    series_uid: str = ""
    status: CheckStatus
    value: float | None = None
    unit: str = ""
    limit: float | None = Field(None, description="The failing limit if it failed, else the first to be met")
    text: str
    label: str = ""
    place: Place | None = None
    step: Note | None = Field(None, description="What would mend it, as a clause; `advice` has the sentence")

    @property
    def figure(self) -> str:
        """The value with its unit, to three significant digits at most."""
        if self.value is None:
            return "–"
        digits = 0 if abs(self.value) >= 100 else 1 if abs(self.value) >= 1 or self.unit else 2
        return f"{self.value:.{digits}f} {self.unit}".strip()


class Displacement(Value):
    local_p95_mm: float | None = None
    posterior_p95_mm: float | None = None
    bulk_shift_mm: float | None = None
    uncertainty_mm: float | None = Field(None, description="How far the true warp may lie from the reading")


class SliceFactors(Value):
    """AutoIQ's factors on one slice, `position_mm` along the T2's slice normal."""

    position_mm: float
    segmentation_factor: float | None
    registration_factor_mm: float | None


class WarpFigures(Value):
    """The figures of a DWI against its T2. What could not be measured is null."""

    displacement: Displacement = Displacement()
    segmentation_factor: float | None = None
    registration_factor_mm: float | None = None
    slices: list[SliceFactors] = []
    phase_direction: PhaseDirection | None = None


class ScanProtocol(Value):
    """How a scan was acquired. What its headers do not state is null."""

    name: str = ""
    field_strength_t: float | None = None
    readout: Readout | None = None
    three_d: bool = False
    endorectal_coil: bool = False
    phase_direction: PhaseDirection | None = None
    thickness_mm: float | None = None
    slice_spacing_mm: float | None = None
    field_of_view_mm: float | None = Field(None, description="The longer side")
    pixel_mm: float | None = Field(None, description="As stored, after any interpolation; the longer side")
    phase_pixel_mm: float | None = Field(None, description="As acquired")
    frequency_pixel_mm: float | None = Field(None, description="As acquired")
    echo_time_ms: float | None = None
    repetition_time_ms: float | None = None
    b_values: list[float] = Field([], description="Those acquired")


class ScanFacts(Value):
    """Where, when and how one scan was made."""

    scanner: str = ""
    acquired_at: ScannerTime | None = None
    software_version: str = ""
    coil: str = ""
    scan_protocol: ScanProtocol = ScanProtocol()


class Neighbour(Value):
    assessment_id: str
    label: str
    distance: float


class PrototypeEvidence(Value):
    distances: dict[str, float] = Field(description="1 − cosine to each class's prototype")
    probability: float = Field(description="Of the worse class")
    prototype_set: str = Field(description="The version of the set that answered")
    nearest: list[Neighbour] = []


class Verdict(Value):
    """What the checks of one scan come to: a pure function of its images, the models and the limits."""

    recommendation: Recommendation | None = None
    reasons: list[Note] = Field([], description="The gravest first")
    cause: Cause | None = Field(None, description="Why the scan was not accepted")
    checks: list[CheckResult] = Field([], description="That behind the first reason comes first")
    gland_volume_ml: float | None = None
    model_version: str | None = None
    policy: Limits | None = None

    def on(self, series_uid: str) -> dict[str, Any]:
        """List the fields for the document of a scan, with each check naming its series."""
        checks = [check.model_copy(update={"series_uid": series_uid}) for check in self.checks]
        return dict(self) | {"checks": checks}


class DwiVerdict(WarpFigures, Verdict):
    """The verdict on a DWI, with the figures of its warp and the second opinions on them."""

    judged: Literal["distortion", "readability"] = Field(
        "distortion", description="`distortion` alone where no check ran, as in verdicts of release 0.1.0"
    )
    rescan_probability: float | None = None
    prototypes: dict[str, PrototypeEvidence] = {}
    images_used: str | None = Field(None, description="The images behind the warp, such as 'b=50' or 'ADC'")
    ensemble_version: str | None = None


class T2Document(ScanFacts, Verdict):
    """The assessment of one axial T2."""

    id: str
    series_uid: str
    series_number: int | None = None
    state: AttemptState
    makeshift: bool = Field(
        False, description="Not made for the prostate, so it never stands in for one that is"
    )
    advice: list[Note] = []

    @property
    def name(self) -> str:
        return "the T2" if self.series_number is None else f"series {self.series_number}"


class AssessmentDocument(ScanFacts, DwiVerdict):
    """The assessment of one DWI, against the T2 that it is paired with."""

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

    @property
    def name(self) -> str:
        return "the DWI" if self.dwi_series_number is None else f"series {self.dwi_series_number}"


ScanDocument = T2Document | AssessmentDocument


class SeriesAtFault(Value):
    series_uid: str
    series_number: int | None
    role: Literal["t2", "dwi"]


class PiQualItem(Value):
    code: str
    essential: bool
    met: bool | None = Field(description="Null where it could not be judged")
    text: str


class PiQual(Value):
    """An automatic estimate. A score is null where an item could not be judged and would matter."""

    version: Literal["v2"] = "v2"
    t2: int | None
    dwi: int | None
    score: int | None
    items: list[PiQualItem]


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
    scanner: str = Field(description="That of the latest scan")
    scanners: list[str] = Field([], description="Every scanner that made a scan of the study")
    state: StudyState
    revision: int
    recommendation: Recommendation | None
    at_fault: list[SeriesAtFault] = Field([], description="Whose images keep the study from `accept`")
    advice: list[Note] = Field([], description="What to do now, the most pressing step first")
    conflicts: list[Note] = Field([], description="Where the images disagree about whose they are")
    reasons: list[Note] = Field([], description="What the study waits for, or why it has no assessment")
    comparison: list[Note] = Field([], description="How repeats compare, and which series to read")
    deciding_assessment_id: str | None = Field(None, description="The gravest of the DWIs that count")
    acquired_at: ScannerTime | None = Field(None, description="The scanner's clock at the latest series")
    last_received_at: datetime | None = None
    pi_qual: PiQual | None = None
    series: list[SeriesDocument]
    t2_checks: list[T2Document] = []
    assessments: list[AssessmentDocument]

    @property
    def scans(self) -> list[ScanDocument]:
        """The documents of the T2s, then of the DWIs."""
        return [*self.t2_checks, *self.assessments]
