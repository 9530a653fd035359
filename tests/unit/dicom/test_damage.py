"""Damaged and oversized objects get a reason, and harm nothing else."""

import struct
import subprocess
import tracemalloc
from contextlib import suppress

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from pydicom import uid
from pydicom.dataelem import RawDataElement
from pydicom.tag import Tag

from prostate_qc.assess.study import Circumstances, study_document
from prostate_qc.dicom import limits
from prostate_qc.dicom.header import Header
from prostate_qc.dicom.limits import Refused
from prostate_qc.dicom.load import load_diffusion, load_volume
from prostate_qc.dicom.mr_writer import save
from prostate_qc.dicom.parse import read_header
from prostate_qc.dicom.series import read_series
from prostate_qc.errors import UnusableImage
from prostate_qc.plan.attempts import plan_study
from tests.harness import series as make
from tests.harness.series import Study, encoded
from tests.harness.system import require

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:pydicom")
T2, DWI = make.t2(), make.dwi()
INTACT = Study(T2, DWI)
VICTIM = 20  # inside the DWI's second b-value
ENHANCED = encoded(make.enhanced(DWI)[0])


def with_raw(dataset, keyword, value):
    """The object with these very bytes as an attribute's value."""
    tag = Tag(keyword)
    marked = dataset.copy()
    marked._dict = dict(dataset._dict)
    value += b" " * (len(value) % 2)
    vr = dataset[tag].VR if tag in dataset else "IS"
    marked._dict[tag] = RawDataElement(tag, "OB", 2, b"??", 0, False, True)
    before = struct.pack("<2H", tag.group, tag.element)
    placeholder = before + b"OB\0\0\2\0\0\0??"
    data = encoded(marked)
    assert placeholder in data
    return data.replace(placeholder, before + vr.encode() + struct.pack("<H", len(value)) + value)


def received_instead(data, lost):
    """Go through every step with `data` in place of some images. Only the documented errors may escape."""
    headers, files = [h for h in INTACT.headers if h.sop_instance_uid not in lost], dict(INTACT.files)
    with suppress(Refused):
        header = Header.model_validate_json(read_header(data).model_dump_json())
        assert header.key.isalnum() and "\0" not in header.patient_name + header.patient_id
        if header.exam_key == headers[0].exam_key:
            headers.append(header)
            files[header.key] = data
    plan = plan_study(headers)
    study_document(plan, {}, Circumstances()).model_dump_json()
    for attempt in plan.attempts:
        with suppress(UnusableImage):
            load_diffusion(attempt.images, files.__getitem__)
            load_volume(attempt.t2.stack, files.__getitem__)
    return plan


def in_place_of_one(data):
    return received_instead(data, {DWI[VICTIM].SOPInstanceUID})


@settings(max_examples=60)
@given(st.integers(0, len(encoded(DWI[VICTIM])) - 1))
def test_a_truncated_image_is_always_a_fault(length):
    (attempt,) = in_place_of_one(encoded(DWI[VICTIM])[:length]).attempts
    assert attempt.faults and not attempt.whole


PATCHES = st.lists(st.tuples(st.floats(0, 1), st.binary(min_size=1, max_size=4)), min_size=1, max_size=4)


def patched(data, patches):
    damaged, header_bytes = bytearray(data), read_header(data).pixels.offset
    for share, noise in patches:
        at = int(share * header_bytes)
        damaged[at : at + len(noise)] = noise
    return bytes(damaged)


@settings(max_examples=150)
@given(PATCHES)
def test_wrong_bytes_and_lengths_leave_the_t2_alone(patches):
    plan = in_place_of_one(patched(encoded(DWI[VICTIM]), patches))
    assert plan.t2s[0].fingerprint == INTACT.plan.t2s[0].fingerprint and plan.attempts


@settings(max_examples=50)
@given(PATCHES)
def test_wrong_bytes_in_an_enhanced_object_leave_the_t2_alone(patches):
    plan = received_instead(patched(ENHANCED, patches), {image.SOPInstanceUID for image in DWI})
    assert plan.t2s[0].fingerprint == INTACT.plan.t2s[0].fingerprint


NUMERIC = ["ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing", "SliceThickness", "EchoTime"]
NUMERIC += ["SpacingBetweenSlices", "SeriesNumber", "NumberOfFrames", "RescaleSlope", "MagneticFieldStrength"]


@settings(max_examples=150)
@given(st.sampled_from(NUMERIC), st.lists(st.floats() | st.integers(-5, 5), max_size=6))
def test_any_numbers_at_all_leave_the_attempt_standing(keyword, numbers):
    value = "\\".join(map(str, numbers)).encode()
    assert in_place_of_one(with_raw(DWI[VICTIM], keyword, value)).attempts


@pytest.mark.parametrize(
    ("keyword", "value"),
    [
        ("ImageOrientationPatient", rb"1\0\0\1\0\0"),
        ("ImageOrientationPatient", rb"0\0\0\0\0\0"),
        ("ImagePositionPatient", rb"nan\0\0"),
        ("ImagePositionPatient", rb"0\0\1e12"),
        ("PixelSpacing", rb"0\-1"),
        ("PixelSpacing", b""),
    ],
)
def test_impossible_geometry_is_named(keyword, value):
    (attempt,) = in_place_of_one(with_raw(DWI[VICTIM], keyword, value)).attempts
    assert "impossible_geometry" in [fault.code for fault in attempt.faults]


def test_pixels_of_another_size_than_stated_are_named():
    assert read_header(with_raw(DWI[0], "Columns", struct.pack("<H", 12))).damage.code == "unreadable_image"


def test_an_intact_resend_mends_a_damaged_image():
    study = Study([encoded(DWI[VICTIM])[:-9]], T2, DWI)
    assert study.attempt.fingerprint == INTACT.attempt.fingerprint


@pytest.mark.parametrize("keyword", ["StudyInstanceUID", "SeriesInstanceUID"])
@pytest.mark.parametrize("value", [b"../../x", b"..", b"1.2/3", b"1.2\\3", b"1" * 66, b"", b"<b>"])
def test_a_uid_that_could_leave_a_folder_is_refused(keyword, value):
    with pytest.raises(Refused, match=keyword) as refusal:
        read_header(with_raw(DWI[0], keyword, value))
    assert refusal.value.status == 0xC000


@settings(max_examples=80)
@given(
    st.sampled_from(
        [b"ISO_IR 192", b"\\ISO 2022 IR 87 ", b"GB18030 ", b"ISO\0IR 1", b"hex ", b"utf-16", b"idna"]
    )
    | st.binary(min_size=10, max_size=10),
    st.binary(max_size=30) | st.sampled_from([b"\x1b$B\xff", b"\x1b(Z?", b"\xed\xa0\x80"]),
)
def test_a_name_never_costs_an_image(character_set, name):
    stated = struct.pack("<H", len(character_set)) + character_set
    data = with_raw(DWI[VICTIM], "PatientName", name).replace(b"\x0a\0ISO_IR 192", stated)
    assert in_place_of_one(data).attempts[0].fingerprint == INTACT.attempt.fingerprint


@pytest.mark.parametrize(
    ("character_set", "name"),
    [("ISO_IR 100", "PHANTOM^ÄÖÜ"), ("ISO_IR 144", "ФАНТОМ^А"), (["", "ISO 2022 IR 87"], "PHANTOM=模型^一")],
)
def test_names_are_decoded(character_set, name):
    image = make.t2(SpecificCharacterSet=character_set, PatientName=name)[0]
    assert read_header(encoded(image)).patient_name == name


@pytest.mark.parametrize(
    "attributes",
    [
        {"Rows": limits.MAX_MATRIX + 1},
        {"NumberOfFrames": limits.MAX_FRAMES + 1},
        {"NumberOfFrames": 1000, "Rows": 4000, "Columns": 4000},
    ],
)
def test_past_a_limit_nothing_is_allocated(attributes):
    data = encoded(make.t2(**attributes)[0])
    tracemalloc.start()
    with pytest.raises(Refused, match="limit") as refusal:
        read_header(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert refusal.value.status == 0xA700 and peak < 1 << 20


def test_endless_structure_is_cut_short():
    data = encoded(DWI[0])
    head = data[: read_header(data).pixels.offset - 12]
    assert read_header(head + bytes(1 << 26)).damage
    sequence = struct.pack("<2H2s2xI", 0x5200, 0x9230, b"SQ", 0xFFFFFFFF)
    with pytest.raises(Refused, match="sequence items"):
        read_header(head + sequence + struct.pack("<2HI", 0xFFFE, 0xE000, 0) * (limits.MAX_ITEMS + 1))


@pytest.mark.parametrize("syntax", [uid.JPEGLSLossless, uid.JPEG2000Lossless])
def test_a_stream_larger_than_its_header_says_is_not_decoded(syntax):
    images = make.t2(geometry={"shape": (3, 64, 64), "spacing_mm": (3, 3, 3)})
    for image in images:
        image.compress(syntax)
    with pytest.raises(UnusableImage, match="damaged") as error:
        Study(make.edited(images, Rows=8, Columns=8)).t2()
    assert "stated size" in str(error.value.__cause__)


@pytest.mark.parametrize("name", ["jpeg2000", "jpeg_lossless", "jpegls", "rle"])
@settings(max_examples=15)
@given(st.integers(8, 90), st.binary(min_size=1, max_size=4))
@example(22, b"\xff")
@example(31, b"\0")
@example(32, b"\xd3")
def test_a_damaged_stream_is_decoded_or_named_but_kills_nothing(data, name, at, noise):
    first, *rest = [path.read_bytes() for path in sorted(data.glob(f"vendors/compressed_{name}_anat/*"))]
    at += read_header(first).pixels.offset
    study = Study([first[:at] + noise + first[at + len(noise) :], *rest], assess_anyway=True)
    (series,) = read_series(study.headers)
    try:
        assert load_volume(series.stack, study.files.__getitem__).grid.shape[1:] == (256, 256)
    except UnusableImage as error:
        assert error.code == "unreadable_image"


def test_a_jpeg_of_an_unknown_jfif_version_is_read_all_the_same(tmp_path):
    images = make.t2(geometry={"shape": (3, 64, 64), "spacing_mm": (3, 3, 3)})
    files = []
    for path in save(images, tmp_path):
        subprocess.run([require("dcmcjpeg"), path, path], check=True)
        encoded = path.read_bytes()
        assert b"JFIF\0\1" in encoded
        files.append(encoded.replace(b"JFIF\0\1", b"JFIF\0\7"))
    assert (Study(files).t2().voxels == Study(images).t2().voxels).all()
