"""What is kept of each received object: enough to plan a study and to find its pixels, without them."""

import hashlib
from datetime import datetime
from enum import StrEnum

from prostate_qc.results import Note, PhaseAxis, Readout, Value

MANUFACTURER = "prostate-qc"  # on the objects that we write

Vector = tuple[float, float, float]
Orientation = tuple[float, float, float, float, float, float]


def digest(*parts: object) -> str:
    """32 hexadecimal digits that stand for plain values, and are safe in a path whatever those hold."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


class Content(StrEnum):
    """What a frame's own attributes say that it shows."""

    MAGNITUDE = "magnitude"
    ADC = "adc"
    CALCULATED = "calculated"
    TENSOR_MAP = "tensor_map"
    OTHER = "other"


class Frame(Value):
    """One slice: a classic image, a frame of an enhanced object or a tile of a mosaic."""

    position_mm: Vector
    orientation: Orientation
    content: Content = Content.MAGNITUDE
    b_value: float | None = None
    nominal_b: float | None = None  # what the protocol asked for, where a vendor states that too
    gradient: Vector | None = None
    gradient_length: float | None = None  # where a vendor scales it to give a lower b-value
    echo_time_ms: float | None = None
    slope: float = 1.0
    intercept: float = 0.0
    sketch: str = ""  # see `sketch.py`; of some frames only, and of none that is compressed


class Pixels(Value):
    """How the stored frames are encoded, from byte `offset` of the object on."""

    transfer_syntax: str
    offset: int
    count: int
    rows: int
    columns: int
    bits_allocated: int
    bits_stored: int
    signed: bool
    inverted: bool


class Technique(Value):
    """How an MR image was acquired. Whatever the object does not state is None or False."""

    derived: bool = False
    processed: bool = False
    localizer: bool = False
    diffusion: bool = False
    trace_of_acquired: bool = False
    omits_b_zero: bool = False
    t2_contrast: bool = False
    spin_echo: bool = False
    gradient_echo: bool = False
    echo_planar: bool = False
    inversion: bool = False
    fat_suppressed: bool = False
    three_d: bool = False
    readout: Readout | None = None
    phase_axis: PhaseAxis | None = None
    repetition_time_ms: float | None = None
    field_strength_t: float | None = None
    thickness_mm: float | None = None
    slice_spacing_mm: float | None = None
    frequency_steps: int | None = None
    phase_steps: int | None = None
    declared_slices: int | None = None


class Header(Value):
    """`frames` is empty for an object that is no MR image, and for one that has `damage`."""

    sop_class_uid: str
    sop_instance_uid: str
    series_instance_uid: str
    study_instance_uid: str
    frame_of_reference_uid: str = ""
    patient_id: str = ""
    patient_name: str = ""
    accession_number: str = ""
    manufacturer: str = ""
    model_name: str = ""
    station_name: str = ""
    serial_number: str = ""
    study_description: str = ""
    series_description: str = ""
    protocol_name: str = ""
    body_part: str = ""
    coil_name: str = ""
    software_version: str = ""
    scanner: str = ""  # not in the object: the name that the site knows its maker by
    series_number: int | None = None
    instance_number: int | None = None
    acquired_at: datetime | None = None
    states_acquisition_time: bool = False  # or `acquired_at` is that of the series, the content or the study
    damage: Note | None = None
    technique: Technique = Technique()
    pixels: Pixels | None = None
    rows: int | None = None  # of one slice, mosaics unpacked
    columns: int | None = None
    pixel_mm: tuple[float, float] = (1.0, 1.0)  # along x and y
    frames: tuple[Frame, ...] = ()

    @property
    def exam_key(self) -> str:
        """Tells two patients apart even if they were given the same study UID."""
        return digest(self.study_instance_uid, self.patient_id or ("name", self.patient_name))

    @property
    def identity(self) -> tuple[str, tuple[float, ...]]:
        """Within a series, equal for a resend in any encoding.

        It differs for another image under a reused SOP Instance UID, and for a damaged one's intact copy.
        """
        first = self.frames[0] if self.frames else None
        return self.sop_instance_uid, (*first.position_mm, first.b_value or 0.0) if first else ()

    @property
    def key(self) -> str:
        """`identity` among all studies, and safe as a file name."""
        return digest(self.exam_key, self.series_instance_uid, self.identity)

    @property
    def own(self) -> bool:
        """Whether it is one of our own results, routed back to us."""
        return self.manufacturer == MANUFACTURER and not self.frames

    @property
    def names(self) -> str:
        """What the site calls the series."""
        return f"{self.series_description} {self.protocol_name}"
