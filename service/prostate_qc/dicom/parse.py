"""From an object's bytes to its header record."""

import math
import re
from contextlib import suppress
from datetime import datetime
from typing import Any

from pydicom import uid

from prostate_qc.dicom import limits, mosaic, vendors
from prostate_qc.dicom.elements import FRAME_GROUPS, PIXEL_DATA, Elements, Reader
from prostate_qc.dicom.header import Frame, Header, Orientation, Pixels
from prostate_qc.dicom.limits import CANNOT_UNDERSTAND, Refused, check_limit
from prostate_qc.dicom.pixels import stored_frames
from prostate_qc.dicom.sketch import sketch_of
from prostate_qc.errors import UnusableImage
from prostate_qc.results import Note

MAX_POSITION_MM = 10_000
PIXEL_RANGE_MM = (0.01, 50)
MAX_SKETCHES = 200  # of one object; more than a clinical DWI has frames

# Wider than the standard, for de-identifiers that write hashes; narrow enough for a path or a URL.
_UID = re.compile(r"[0-9A-Za-z][0-9A-Za-z._-]{0,63}")
_ITEM = b"\xfe\xff\x00\xe0"
_SEQUENCE_DELIMITER = b"\xfe\xff\xdd\xe0"
_FRAME_MACROS = (
    "PlanePositionSequence",
    "PlaneOrientationSequence",
    "PixelValueTransformationSequence",
    "MRImageFrameTypeSequence",
    "MRDiffusionSequence",
    "MREchoSequence",
    "FrameContentSequence",
    "UnassignedSharedConvertedAttributesSequence",
    "UnassignedPerFrameConvertedAttributesSequence",
)
_TECHNIQUE_MACROS = (
    "PixelMeasuresSequence",
    "MRTimingAndRelatedParametersSequence",
    "MRFOVGeometrySequence",
    "MRModifierSequence",
    "MRReceiveCoilSequence",
    "FrameAnatomySequence",
)


def read_header(data: bytes) -> Header:
    """Read an object's header, recording any damage. Past a limit, or without UIDs, it is `Refused`."""
    check_limit(len(data), limits.MAX_OBJECT_BYTES, "bytes")
    if len(data) > len(_ITEM) * limits.MAX_ITEMS:
        check_limit(data.count(_ITEM), limits.MAX_ITEMS, "sequence items")
    reader = Reader(data)
    if reader.transfer_syntax == uid.DeflatedExplicitVRLittleEndian:
        raise Refused(CANNOT_UNDERSTAND, "unsupported_encoding", "Deflated objects are not read.")
    image = reader.until(FRAME_GROUPS)
    uids = _uids(image)
    # Colour maps and screen shots come as MR Image Storage too.
    is_coloured = image.integer("SamplesPerPixel") == 3 or "COLOR" in image.code("PhotometricInterpretation")
    if uids["sop_class_uid"] not in limits.MR_CLASSES or is_coloured:
        return Header(**uids, **_labels(image))
    _check_size(image)

    image = reader.until(PIXEL_DATA)
    shared = image.nested("SharedFunctionalGroupsSequence")
    groups = image.items("PerFrameFunctionalGroupsSequence")
    for group in [shared, *groups[:1]]:
        image |= group.nested(*_TECHNIQUE_MACROS)
    image |= shared.nested(*_FRAME_MACROS)
    views = [image | group.nested(*_FRAME_MACROS) for group in groups[: limits.MAX_FRAMES]] or [image]
    labels = _labels(views[0])
    technique = vendors.technique(views[0], f"{labels['series_description']} {labels['protocol_name']}")
    try:
        layout = _layout(views, _pixels(image, reader, data), data)
    except UnusableImage as error:
        layout = {"damage": Note(code=error.code, text=str(error))}
    return Header(**uids, **labels, technique=technique, **layout)


def read_labels(start: bytes) -> Header | None:
    """Read whose and what an object is from its first bytes alone. None if they do not say."""
    image = Reader(start).until(FRAME_GROUPS)
    try:
        return Header(**_uids(image), **_labels(image))
    except Refused:
        return None


def _uids(image: Elements) -> dict[str, Any]:
    return {
        "sop_class_uid": _uid(image, "SOPClassUID"),
        "sop_instance_uid": _uid(image, "SOPInstanceUID"),
        "study_instance_uid": _uid(image, "StudyInstanceUID"),
        "series_instance_uid": _uid(image, "SeriesInstanceUID"),
    }


def _uid(image: Elements, keyword: str) -> str:
    value = image.code(keyword)
    if not _UID.fullmatch(value):
        problem = f"Its {keyword} is not a valid UID." if value else f"It has no {keyword}."
        raise Refused(CANNOT_UNDERSTAND, "invalid_uid", f"Not a usable DICOM object. {problem}")
    return value


def _labels(image: Elements) -> dict[str, Any]:
    region = image.code("BodyPartExamined") or image.nested("AnatomicRegionSequence").code("CodeMeaning")
    acquired_at = _time_of(image, "AcquisitionDateTime", "FrameAcquisitionDateTime", "Acquisition")
    return {
        "frame_of_reference_uid": image.code("FrameOfReferenceUID"),
        "patient_id": image.text("PatientID"),
        "patient_name": image.text("PatientName"),
        "accession_number": image.text("AccessionNumber"),
        "manufacturer": image.code("Manufacturer"),
        "model_name": image.text("ManufacturerModelName"),
        "station_name": image.text("StationName"),
        "serial_number": image.text("DeviceSerialNumber"),
        "study_description": image.text("StudyDescription"),
        "series_description": image.text("SeriesDescription"),
        "protocol_name": image.text("ProtocolName"),
        "body_part": region.upper(),
        "coil_name": vendors.coil(image),
        "software_version": " ".join(image.text("SoftwareVersions").replace("\\", " ").split()),
        "series_number": image.integer("SeriesNumber"),
        "instance_number": image.integer("InstanceNumber"),
        "acquired_at": acquired_at or _time_of(image, "Series", "Content", "Study"),
        "states_acquisition_time": acquired_at is not None,
    }


def _time_of(image: Elements, *events: str) -> datetime | None:
    """Read the scanner's own clock, to the second, at the first of the events that it is stated for."""
    for event in events:
        if event.endswith("DateTime"):
            stamp = image.code(event)
        else:
            stamp = (image.code(f"{event}Date") or image.code("StudyDate")) + image.code(f"{event}Time")
        if found := re.match(r"(\d{4})\.?(\d\d)\.?(\d\d)(\d\d):?(\d\d):?(\d\d)?", stamp):
            year, month, day, hour, minute, second = map(int, found.groups("0"))
            with suppress(ValueError):
                return datetime(year, month, day, hour, minute, second)
    return None


def _size(image: Elements) -> tuple[int, int, int]:
    frames = int(image.number("NumberOfFrames") or 1)
    return frames, image.integer("Rows") or 0, image.integer("Columns") or 0


def _check_size(image: Elements) -> None:
    frames, rows, columns = _size(image)
    check_limit(frames, limits.MAX_FRAMES, "frames")
    check_limit(max(rows, columns), limits.MAX_MATRIX, "pixels a side")
    decoded = frames * rows * columns * (image.integer("BitsAllocated") or 16) // 8
    check_limit(decoded, limits.MAX_OBJECT_BYTES, "bytes of pixels")


def _pixels(image: Elements, reader: Reader, data: bytes) -> Pixels:
    if reader.transfer_syntax not in limits.TRANSFER_SYNTAXES:
        raise UnusableImage("unsupported_encoding", "An image has a transfer syntax that is not read.")
    count, rows, columns = _size(image)
    allocated = image.integer("BitsAllocated") or 0
    stored = image.integer("BitsStored") or allocated
    found = reader.pixel_data()
    if (
        not found
        or min(count, rows, columns) < 1
        or allocated not in (8, 16, 32)
        or not 0 < stored <= allocated
    ):
        raise UnusableImage("unreadable_image", "An image is cut short or malformed before its pixels.")
    offset, length = found
    if uid.UID(reader.transfer_syntax).is_encapsulated:
        fits = data.rfind(_SEQUENCE_DELIMITER) > offset
    else:
        fits = 0 <= length - count * rows * columns * allocated // 8 < max(2, min(rows, columns))
    if not fits:
        raise UnusableImage("unreadable_image", "An image's pixels are cut short or not of the stated size.")
    return Pixels(
        transfer_syntax=reader.transfer_syntax,
        offset=offset,
        count=count,
        rows=rows,
        columns=columns,
        bits_allocated=allocated,
        bits_stored=stored,
        signed=image.integer("PixelRepresentation") == 1,
        inverted=image.code("PhotometricInterpretation") == "MONOCHROME1",
    )


def _layout(views: list[Elements], pixels: Pixels, data: bytes) -> dict[str, Any]:
    image = views[0]
    spacing = image.numbers("PixelSpacing")
    if len(spacing) != 2 or not all(PIXEL_RANGE_MM[0] <= mm <= PIXEL_RANGE_MM[1] for mm in spacing):
        raise _impossible("pixel spacing")
    if len(views) != pixels.count:
        raise _impossible("position for each frame")
    pixel_mm = (spacing[1], spacing[0])
    is_compared = image.code("ScanningSequence") != "GR"  # which spares the thousands of dynamic images
    sketches = _sketches(pixels, pixel_mm, data) if is_compared else {}
    if mosaic.is_tiled(image):
        tiles = mosaic.tiles(image, pixels, _orientation(image), pixel_mm, data)
        first = _frame(image, tiles.positions_mm[0], sketches.get(0, ""))  # that of the whole sheet
        frames = [first.model_copy(update={"position_mm": _position(at)}) for at in tiles.positions_mm]
        rows, columns = tiles.rows, tiles.columns
    else:
        frames = [
            _frame(view, view.numbers("ImagePositionPatient"), sketches.get(number, ""))
            for number, view in enumerate(views)
        ]
        rows, columns = pixels.rows, pixels.columns
    return {"pixels": pixels, "rows": rows, "columns": columns, "pixel_mm": pixel_mm, "frames": frames}


def _sketches(pixels: Pixels, pixel_mm: tuple[float, float], data: bytes) -> dict[int, str]:
    """Sketch the frames, by number, unless that takes a decoder: those may crash on damaged streams."""
    if uid.UID(pixels.transfer_syntax).is_encapsulated:
        return {}
    numbers = range(0, pixels.count, math.ceil(pixels.count / MAX_SKETCHES))
    planes = stored_frames(data, pixels, numbers)
    return {number: sketch_of(plane, pixel_mm) for number, plane in zip(numbers, planes, strict=True)}


def _frame(image: Elements, position_mm: tuple[float, ...], sketch: str) -> Frame:
    b_value = vendors.b_value(image)
    return Frame(
        position_mm=_position(position_mm),
        orientation=_orientation(image),
        content=vendors.content(image),
        b_value=b_value,
        nominal_b=None if b_value is None else vendors.nominal_b(image),
        gradient=vendors.gradient(image) if b_value else None,
        gradient_length=vendors.gradient_length(image) if b_value else None,
        echo_time_ms=abs(image.number("EffectiveEchoTime") or image.number("EchoTime") or 0) or None,
        slope=image.number("RescaleSlope") or 1.0,
        intercept=image.number("RescaleIntercept") or 0.0,
        sketch=sketch,
    )


def _position(values: tuple[float, ...]) -> tuple[float, float, float]:
    if len(values) != 3 or max(map(abs, values)) > MAX_POSITION_MM:
        raise _impossible("position")
    return values[0], values[1], values[2]


def _orientation(image: Elements) -> Orientation:
    values = image.numbers("ImageOrientationPatient")
    x, y = values[:3], values[3:]
    if len(values) != 6 or abs(math.hypot(*x) - 1) > 0.05 or abs(math.hypot(*y) - 1) > 0.05:
        raise _impossible("orientation")
    if abs(sum(a * b for a, b in zip(x, y, strict=True))) > 0.05:
        raise _impossible("orientation")
    return x[0], x[1], x[2], y[0], y[1], y[2]


def _impossible(what: str) -> UnusableImage:
    return UnusableImage("impossible_geometry", f"An image has no possible {what}.")
