"""Real files of each vendor, and each vendor's habits on a synthetic series."""

import json
import struct
import subprocess

import numpy as np
import pytest
from pydicom import dcmread
from pydicom.uid import ImplicitVRLittleEndian, generate_uid

from prostate_qc.dicom.folder import files_under, read_folder
from prostate_qc.dicom.load import load_volume
from prostate_qc.dicom.series import read_series
from prostate_qc.imaging.files import read_volumes
from prostate_qc.results import Readout
from tests.harness import series as make
from tests.harness.series import SLICES, Study, add_private, assert_same, at_b
from tests.harness.system import require


def test_geometry_and_pixels_agree_with_dcm2niix(data, tmp_path):
    folders = [
        *data.glob("vendors/*/"),
        *data.glob("exams/ProstateX-0000/0[346]*"),
        *data.glob("exams/US*/*"),
    ]
    disagreeing, compared = {}, 0
    for source in sorted(folders):
        command = [require("dcm2niix"), "-f", source.name, "-b", "n", "-p", "n", "-o", tmp_path, source]
        subprocess.run(command, capture_output=True)
        path = tmp_path / f"{source.name}.nii"
        # dcm2niix takes a de-identified mosaic for one slice.
        if not path.exists() or (theirs := read_volumes(path))[0].grid.shape[0] == 1:
            continue
        folder = read_folder(files_under(source))
        (series,) = read_series(folder.studies[0])
        ours = series.stack.grid
        corners = ours.to_patient(
            (np.indices((2, 2, 2)).reshape(3, -1).T) * (np.array(ours.shape[::-1]) - 1.0)
        )
        grid = theirs[0].grid
        nearest = np.rint(grid.to_index(corners) / (np.array(grid.shape[::-1]) - 1)).clip(0, 1)
        error_mm = np.linalg.norm(
            grid.to_patient(nearest * (np.array(grid.shape[::-1]) - 1)) - corners, axis=1
        )
        if sorted(grid.shape) != sorted(ours.shape) or error_mm.max() > 0.1:
            disagreeing[source.name] = error_mm.max()
        elif series.stack.positions > 2 and series.stack.repeats == {1}:
            volume = load_volume(series.stack, folder.read)
            agreement = [
                np.corrcoef(v.resampled(volume.grid).voxels.ravel(), volume.voxels.ravel()) for v in theirs
            ]
            if max(each[0, 1] for each in agreement) < 0.99:
                disagreeing[source.name] = "pixels"
        compared += 1
    assert not disagreeing
    assert compared >= 21


def test_a_mosaic_without_its_tile_count_lies_where_its_own_maps_do(data):
    (mosaic,) = read_series(read_folder(files_under(data / "vendors/siemens_vb17_mosaic_no_csa")).studies[0])
    (adc,) = read_series(read_folder(data.glob("exams/ProstateX-0218/12-*/*")).studies[0])
    assert mosaic.stack.grid.shape == adc.stack.grid.shape
    np.testing.assert_allclose(mosaic.stack.ends_mm, adc.stack.ends_mm, atol=0.1)


def test_every_compression_gives_the_same_pixels(data):
    volumes = []
    for source in sorted(data.glob("vendors/compressed_*")):
        folder = read_folder(files_under(source))
        volumes.append(load_volume(read_series(folder.studies[0])[0].stack, folder.read))
    assert len(volumes) == 4 and volumes[0].voxels.std() > 0
    for volume in volumes[1:]:
        assert_same(volume, volumes[0])


@pytest.mark.parametrize(
    "name", ["ge_mr29_classic", "philips_r57_classic", "uih_r002_grid", "philips_enhanced"]
)
def test_private_attributes_are_read_without_their_types(data, name):
    datasets = [dcmread(path) for path in files_under(data / "vendors" / name)]
    for dataset in datasets:
        dataset.pop("DiffusionBValue", None)
        dataset.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian
    expected = json.loads((data / "vendors/expected.json").read_text())[name]
    (series,) = Study(datasets).plan.series
    assert (series.b_values, series.slices) == (expected["expected_b_values"], expected["slice_positions"])


def csa(name, *values):
    items = b"".join(
        struct.pack("<4I", 8, 8, 77, 8) + f"{value}".encode().ljust(8, b"\0") for value in values
    )
    return (
        b"SV10"
        + bytes(12)
        + name.encode().ljust(64, b"\0")
        + struct.pack("<I4s3I", 1, b"IS", 6, len(values), 77)
        + items
    )


def in_second_block(image, b):
    add_private(image, 0x0019, "SOMEONE ELSE", 0x0C, "IS", 7)
    add_private(image, 0x0019, "SIEMENS MR HEADER", 0x0C, "IS", b)


pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:pydicom")
HABITS = {
    "Siemens as raw bytes": lambda image, b: add_private(
        image, 0x19, "SIEMENS MR HEADER", 0x0C, "OB", b"%4d" % b
    ),
    "Siemens in a second block": in_second_block,
    "Siemens without creator": lambda image, b: image.add_new(0x0019100C, "IS", b),
    "Siemens by name": lambda image, b: setattr(image, "SequenceName", f"*ep_b{b}t"),
    "Siemens in CSA": lambda image, b: add_private(
        image, 0x29, "SIEMENS CSA HEADER", 0x10, "OB", csa("B_value", b)
    ),
    "GE plus a billion": lambda image, b: add_private(
        image, 0x43, "GEMS_PARM_01", 0x39, "IS", [10**9 + b, 8, 0, 0]
    ),
    "GE stripped": lambda image, b: b and setattr(image, "DiffusionBValue", b),
    "Philips": lambda image, b: add_private(image, 0x2001, "Philips Imaging DD 001", 0x03, "FL", b or 0.001),
    "Canon": lambda image, b: b and setattr(image, "ImageComments", f"b={b}(0.000,0.000,0.000)"),
    "UIH": lambda image, b: add_private(image, 0x65, "Image Private Header", 0x09, "FD", b),
}


@pytest.mark.parametrize("habit", HABITS)
def test_b_values_are_found_wherever_a_vendor_puts_them(habit):
    images = make.dwi(
        b_values=(0, 1000), Manufacturer=habit.split()[0], ImageType=["ORIGINAL", "PRIMARY", "OTHER"]
    )
    for image in images:
        HABITS[habit](image, int(image.pop("DiffusionBValue").value))
    acquired = Study(images).diffusion().acquired
    assert list(acquired) == [0, 1000]
    assert_same(acquired[1000], at_b(1000))


def test_an_unknown_b_value_is_not_zero_but_the_brightest_images_serve():
    study = Study(make.t2(), make.dwi(DiffusionBValue=None)[::-1])
    assert study.plan.series[1].b_values == [] and not study.faults
    assert_same(study.diffusion().unlabelled, at_b(50))


def test_positions_with_a_series_uid_each_are_one_series():
    images = make.dwi(Manufacturer="CANON_MEC")
    for position in range(SLICES):
        make.edited(images[position::SLICES], SeriesInstanceUID=generate_uid())
    study = Study(make.t2(), images)
    assert len(study.attempt.series_uids) == SLICES and not study.faults
    assert_same(study.diffusion().acquired[800], at_b(800))


def test_a_mosaic_whose_normal_is_reversed_runs_the_other_way():
    expected = at_b(50, shape=(4, 20, 24))
    (sheet,) = make.dwi(b_values=[50], geometry={"shape": (4, 20, 24)})[-1:]
    tiles = expected.voxels[::-1].reshape(2, 2, 20, 24).transpose(0, 2, 1, 3).reshape(40, 48)
    sheet.set_pixel_data(tiles.astype("<u2"), "MONOCHROME2", 16)
    sheet.ImageType = [*sheet.ImageType, "MOSAIC"]
    sheet.ImagePositionPatient = [f"{mm:.5f}" for mm in expected.grid.to_patient(np.array([-12.0, -10, 3]))]
    add_private(sheet, 0x19, "SIEMENS MR HEADER", 0x0A, "US", 4)
    add_private(sheet, 0x29, "SIEMENS CSA HEADER", 0x10, "OB", csa("SliceNormalVector", 0, 0.34, -0.94))
    assert_same(Study([sheet]).diffusion().acquired[50], expected)


@pytest.mark.parametrize(
    ("attributes", "readout"),
    [
        ({}, Readout.SINGLE_SHOT),
        ({"SequenceName": "*re_b50t"}, Readout.MULTI_SHOT),
        ({"SeriesDescription": "Ax DWI MUSE"}, Readout.MULTI_SHOT),
        ({"SegmentedKSpaceTraversal": "PARTIAL"}, Readout.MULTI_SHOT),
        ({"SegmentedKSpaceTraversal": "FULL"}, Readout.SINGLE_SHOT),
        ({"SegmentedKSpaceTraversal": "PARTIAL", "Manufacturer": "Philips"}, Readout.SINGLE_SHOT),
        ({"SeriesDescription": "diff_tra_Deep Resolve"}, Readout.SINGLE_SHOT),
        ({"SeriesDescription": "DWI DeepResolveBoost"}, Readout.SINGLE_SHOT),
        ({"SeriesDescription": "resolve_tra", "SequenceName": "*ep_b50t"}, Readout.SINGLE_SHOT),
        ({"SeriesDescription": "RESOLVE tra Deep Resolve"}, Readout.MULTI_SHOT),
        ({"ScanningSequence": "SE"}, Readout.NON_EPI),
        ({"ScanningSequence": "RM", "SeriesDescription": "DWI PROPELLER"}, Readout.NON_EPI),
        ({"ScanningSequence": "SE", "Manufacturer": "Philips"}, None),
    ],
)
def test_the_readout_is_recognised(attributes, readout):
    assert Study(make.dwi(**attributes)).attempt.facts.scan_protocol.readout == readout
