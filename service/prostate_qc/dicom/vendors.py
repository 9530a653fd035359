"""Where each vendor says how an image was acquired and what it shows."""

import math
import re
import struct

from prostate_qc.dicom.elements import Elements, Private
from prostate_qc.dicom.header import Content, Technique, Vector
from prostate_qc.results import PhaseAxis, Readout

SIEMENS_B = Private(0x0019, "SIEMENS MR HEADER", 0x0C, "IS")
SIEMENS_GRADIENT = Private(0x0019, "SIEMENS MR HEADER", 0x0E, "FD")
SIEMENS_CSA_IMAGE = Private(0x0029, "SIEMENS CSA HEADER", 0x10, "OB")
SIEMENS_COILS = [
    Private(0x0051, "SIEMENS MR HEADER", 0x0F, "LO"),
    Private(0x0021, "SIEMENS MR SDI 02", 0x4F, "LO"),
]
GE_SEQUENCE = Private(0x0019, "GEMS_ACQU_01", 0x9C, "LO")
GE_GRADIENT = [Private(0x0019, "GEMS_ACQU_01", offset, "DS") for offset in (0xBB, 0xBC, 0xBD)]
GE_SLICES = Private(0x0021, "GEMS_RELA_01", 0x4F, "SS")
GE_COMPONENT = Private(0x0043, "GEMS_PARM_01", 0x2F, "SS")
GE_B = Private(0x0043, "GEMS_PARM_01", 0x39, "IS")
PHILIPS_B = Private(0x2001, "Philips Imaging DD 001", 0x03, "FL")
PHILIPS_EPI_FACTOR = Private(0x2001, "Philips Imaging DD 001", 0x13, "SL")
PHILIPS_SLICES = Private(0x2001, "Philips Imaging DD 001", 0x18, "SL")
PHILIPS_TECHNIQUE = Private(0x2001, "Philips Imaging DD 001", 0x20, "LO")
PHILIPS_GRADIENT = [Private(0x2005, "Philips MR Imaging DD 001", at, "FL") for at in (0xB0, 0xB1, 0xB2)]
UIH_B = Private(0x0065, "Image Private Header", 0x09, "FD")
UIH_NOMINAL_B = Private(0x0065, "Image Private Header", 0x0A, "FD")
UIH_GRADIENT = Private(0x0065, "Image Private Header", 0x37, "FD")

MAX_B = 100_000
# Siemens' multi-shot sequence, but not Deep Resolve, its reconstruction for any sequence.
RESOLVE = r"(?<![a-z])(?<!deep[ _.-])resolve(?!d|[ _-]?(boost|gain|sharp))"

# Siemens names a trace image ep_b800t, a direction ep_b800#2, and whatever it computes ep_b50_800.
_SIEMENS_NAME = re.compile(r"[a-z]_?b(?P<b>\d+)(?P<range>_\d+)?")
_CANON_COMMENT = re.compile(r"\bb=(\d+(?:\.\d+)?)(?:\(([-+.\d]+),([-+.\d]+),([-+.\d]+)\))?")
_DIFFUSION_SEQUENCE = re.compile(r"dwi|dti|diff|epi2|muse|resolve|^\*?(ep|re|ez)_?b\d", re.I)
_MULTI_SHOT = re.compile(
    rf"^\*?re_?b\d|{RESOLVE}|(?<![a-z])(muse|iris|rs.?epi|ms.?epi)(?![a-z])|multi.?shot", re.I
)
_SIEMENS_SINGLE_SHOT = re.compile(r"^\*?e[pz]_?b\d")
_NON_EPI = re.compile(r"propeller|blade|multivane|splice|haste|(?<![a-z])(prop|tse|fse|fase)(?![a-z])", re.I)
_CONTENTS = (
    (Content.TENSOR_MAP, {"FA", "COLFA", "TENSOR", "ANISO"}),
    (Content.OTHER, {"EADC", "EXP", "ATTNTD", "P", "PHASE", "R", "REAL", "I", "IMAGINARY"}),
    (Content.OTHER, {"MIP", "MINIP", "MAXIMUM", "PROJECTION", "PJN", "VRT", "RENDERING", "FUSED", "FUSION"}),
    (Content.OTHER, {"SUB", "SUBTRACTION", "SUBTRACTED", "DIVISION", "SCREEN", "SCREENSHOT"}),
    (Content.ADC, {"ADC", "DADC"}),
    (Content.CALCULATED, {"CALC", "CALCULATED", "COMPUTED", "SYNTHETIC", "CDWI"}),
)


def is_made_by(image: Elements, *makers: str) -> bool:
    """Tell whether the manufacturer's name begins with any of these, given in capitals."""
    return image.code("Manufacturer").upper().startswith(makers)


def image_type(image: Elements) -> set[str]:
    """The words of the frame's type: `CALC_BVALUE` gives `CALC` and `BVALUE`."""
    return set(re.split(r"[\\_ ]", (image.code("FrameType") or image.code("ImageType")).upper()))


def csa_numbers(csa: bytes, name: str) -> list[float]:
    """The values of one field of a Siemens CSA header: a 64-byte name, five words, then padded items."""
    at = csa.find(name.encode() + b"\0")
    values: list[float] = []
    try:
        item = at + 84
        for _ in range(min(struct.unpack_from("<I", csa, at + 76)[0], 3) if at >= 0 else 0):
            (length,) = struct.unpack_from("<I", csa, item + 4)
            values += map(float, csa[item + 16 : item + 16 + length].split(b"\0")[0].split())
            item += 16 + length + -length % 4
    except (ValueError, struct.error):
        return []
    return values if all(map(math.isfinite, values)) else []


def b_value(image: Elements) -> float | None:
    """Read the b-value in s/mm², or None where it is not stated. Philips' 0.001 is 0."""
    stated = [image.number("DiffusionBValue"), _private_b(image)]
    known = [value for value in stated if value is not None and 0 <= value <= MAX_B]
    # Converters write a public 0 beside the vendor's true value.
    return next((round(float(value), 3) for value in known if value >= 0.05), 0.0 if known else None)


def _private_b(image: Elements) -> float | None:
    for attribute in (SIEMENS_B, PHILIPS_B, UIH_B):
        if (value := image.number(attribute)) is not None and not is_made_by(image, "GE"):
            return value
    # Other sequences keep unrelated numbers in GE's attribute.
    if (value := image.number(GE_B)) is not None and (_echo_planar(image) or _diffusion(image)):
        return value % 1e9
    if (name := _siemens_name(image)) and not name["range"]:
        return float(name["b"])
    if comment := _CANON_COMMENT.search(image.code("ImageComments")):
        return float(comment[1])
    return next(iter(csa_numbers(image.data(SIEMENS_CSA_IMAGE), "B_value")), None)


def nominal_b(image: Elements) -> float | None:
    """Read the b-value that the protocol asked for. UIH states it beside the one that was reached."""
    value = image.number(UIH_NOMINAL_B)
    return value if value is not None and 0 <= value <= MAX_B else None


def gradient_length(image: Elements) -> float | None:
    """Measure the gradient of a GE image, whose b-value may be stated as if that were 1."""
    if not is_made_by(image, "GE"):
        return None
    length = math.hypot(*(value for part in GE_GRADIENT for value in image.numbers(part)))
    return round(length, 4) if 0.01 < length < 10 else None


def coil(image: Elements) -> str:
    """Name the receive coil. Siemens may list its elements, which vary by patient: `BO1,2;SP5` is BO+SP."""
    if name := image.text("ReceiveCoilName"):
        return name
    elements = "".join(map(image.code, SIEMENS_COILS)) if is_made_by(image, "SIEMENS") else ""
    return "+".join(sorted(set(re.findall(r"(?:^|;)([A-Za-z]+)", elements.rpartition(":")[2]))))


def gradient(image: Elements) -> Vector | None:
    """The diffusion direction, rounded and without its sign; None for a trace image."""
    comment = _CANON_COMMENT.search(image.code("ImageComments"))
    vector = (
        image.numbers("DiffusionGradientOrientation")
        or image.nested("DiffusionGradientDirectionSequence").numbers("DiffusionGradientOrientation")
        or image.numbers(SIEMENS_GRADIENT)
        or image.numbers(UIH_GRADIENT)
        or [value for part in PHILIPS_GRADIENT + GE_GRADIENT for value in image.numbers(part)]
        or [float(part) for part in re.findall(r"-?\d\.\d+", comment[0].partition("(")[2] if comment else "")]
    )
    length = math.hypot(*vector)
    if len(vector) != 3 or not 0.01 < length < 10 or image.code("DiffusionDirectionality") == "ISOTROPIC":
        return None
    x, y, z = max([round(sign * part / length, 1) + 0.0 for part in vector] for sign in (1, -1))
    return x, y, z


def content(image: Elements) -> Content:
    """Tell what a frame's own attributes say that it shows."""
    words = image_type(image) | {image.code("ComplexImageComponent")}
    for found, signs in _CONTENTS:
        if words & signs:
            return found
    if image.number(GE_COMPONENT) in (1, 2, 3):
        return Content.OTHER
    units = image.nested("RealWorldValueMappingSequence").nested("MeasurementUnitsCodeSequence")
    if re.search(r"m\^?2/s", image.code("RescaleType") + units.code("CodeValue"), re.I):
        return Content.ADC
    if (name := _siemens_name(image)) and name["range"] and "TRACEW" in words:
        return Content.CALCULATED
    return Content.MAGNITUDE


def technique(image: Elements, names: str) -> Technique:
    """Read how an image was acquired. `names` are its series' description and protocol name."""
    words = image_type(image)
    scanning = image.code("ScanningSequence").upper().split("\\")
    options = set(image.code("ScanOptions").upper().split("\\"))
    name = _siemens_name(image)
    matrix = image.numbers("AcquisitionMatrix")
    frequency_steps, phase_steps = (max(matrix[:2]), max(matrix[2:])) if len(matrix) == 4 else (0, 0)
    return Technique(
        derived="DERIVED" in words,
        processed=bool(words & {"SECONDARY", "PROCESSED", "REFORMATTED", "MPR"}),
        localizer="LOCALIZER" in words,
        diffusion=_diffusion(image),
        trace_of_acquired=bool(name and not name["range"]),
        omits_b_zero=is_made_by(image, "GE", "CANON", "TOSHIBA"),
        t2_contrast=image.code("AcquisitionContrast") == "T2",
        spin_echo="SE" in scanning or image.code("EchoPulseSequence") in ("SPIN", "BOTH"),
        gradient_echo="GR" in scanning or image.code("EchoPulseSequence") == "GRADIENT",
        echo_planar=_echo_planar(image),
        inversion=("IR" in scanning or image.code("InversionRecovery") == "YES")
        and image.number("InversionTime") != 0,
        fat_suppressed=bool(options & {"FS", "SFS"}) or "FAT" in image.code("SpectrallySelectedSuppression"),
        three_d=image.code("MRAcquisitionType") == "3D",
        readout=_readout(image, names),
        phase_axis={"ROW": PhaseAxis.ROW, "COL": PhaseAxis.COL}.get(
            image.code("InPlanePhaseEncodingDirection").upper()[:3]
        ),
        repetition_time_ms=image.number("RepetitionTime") or None,
        field_strength_t=_tesla(image.number("MagneticFieldStrength")),
        thickness_mm=abs(image.number("SliceThickness") or 0) or None,
        slice_spacing_mm=abs(image.number("SpacingBetweenSlices") or 0) or None,
        frequency_steps=int(frequency_steps) or image.integer("MRAcquisitionFrequencyEncodingSteps"),
        phase_steps=int(phase_steps) or image.integer("MRAcquisitionPhaseEncodingStepsInPlane"),
        declared_slices=image.integer(PHILIPS_SLICES) or image.integer(GE_SLICES),
    )


def _sequence_name(image: Elements) -> str:
    names = ("SequenceName", "PulseSequenceName", GE_SEQUENCE, PHILIPS_TECHNIQUE)
    return " ".join(image.code(name) for name in names).strip()


def _siemens_name(image: Elements) -> re.Match[str] | None:
    return _SIEMENS_NAME.search(image.code("SequenceName") or image.code("PulseSequenceName"))


def _diffusion(image: Elements) -> bool:
    return (
        "DIFFUSION" in image_type(image)
        or image.code("AcquisitionContrast") == "DIFFUSION"
        or bool(_DIFFUSION_SEQUENCE.search(_sequence_name(image)))
    )


def _echo_planar(image: Elements) -> bool:
    return (
        "EP" in image.code("ScanningSequence").upper()
        or image.code("EchoPlanarPulseSequence") == "YES"
        or (image.number(PHILIPS_EPI_FACTOR) or 0) > 1
    )


def _readout(image: Elements, names: str) -> Readout | None:
    """Of a diffusion image. Few attributes tell one shot from several, so product names count too."""
    sequence = _sequence_name(image)
    if _SIEMENS_SINGLE_SHOT.search(sequence):  # whatever protocol it was copied from
        return Readout.SINGLE_SHOT
    if _MULTI_SHOT.search(sequence) or _MULTI_SHOT.search(names):
        return Readout.MULTI_SHOT
    if _echo_planar(image):  # FULL is all of k-space in one shot, for which Philips writes PARTIAL
        segmented = image.code("SegmentedKSpaceTraversal") == "PARTIAL" and not is_made_by(image, "PHILIPS")
        return Readout.MULTI_SHOT if segmented else Readout.SINGLE_SHOT
    # Philips calls its echo-planar diffusion SE.
    stated = "SE" in image.code("ScanningSequence") and not is_made_by(image, "PHILIPS")
    denied = image.code("EchoPlanarPulseSequence") == "NO" or image.number(PHILIPS_EPI_FACTOR) == 1
    return Readout.NON_EPI if stated or denied or _NON_EPI.search(f"{sequence} {names}") else None


def _tesla(strength: float | None) -> float | None:
    """Old GE software states gauss."""
    return strength / 10_000 if strength and strength > 100 else strength or None
