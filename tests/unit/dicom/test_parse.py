"""Names, software and coils as headers give them."""

from pathlib import Path

import pytest
from pydicom import dcmread
from pydicom.data import get_charset_files

from prostate_qc.dicom.parse import read_header, read_labels
from tests.harness.series import encoded, t2


@pytest.mark.parametrize("name", ["H31", "H32", "I2", "X1", "X2", "Russ", "Arab", "Hbrw", "Greek"])
def test_a_name_keeps_all_its_scripts(name):
    (path,) = get_charset_files(f"chr{name}.dcm")
    assert read_header(Path(path).read_bytes()).patient_name.rstrip("=") == str(dcmread(path).PatientName)


@pytest.mark.parametrize(
    ("folder", "software", "coil"),
    [
        ("exams/ProstateX-0000/06*", "syngo MR D11", "BO+SP"),
        ("exams/ProstateX-0218/08*", "syngo MR B17", "BO+SP"),
        ("vendors/siemens_xa61_enhanced_trace", "syngo MR XA61", "HeadNeck_64_CS"),
        ("vendors/ge_mr29_classic", "28 LX MR29.1_EA_2039.g", "48HA"),
        ("vendors/philips_r57_classic", "5.7.1 5.7.1.1", "MULTI COIL"),
        ("vendors/canon_v61_enhanced", "V6.1SP3002*", "32ch Head SPDR"),
    ],
)
def test_software_and_coil_are_found(data, folder, software, coil):
    header = read_header(min(data.glob(f"{folder}/*")).read_bytes())
    assert (header.software_version, header.coil_name) == (software, coil)


def test_the_start_of_an_object_names_its_series():
    image = t2()[0]
    data = encoded(image)
    assert read_labels(data[: -len(image.PixelData)]).series_instance_uid == image.SeriesInstanceUID
    assert read_labels(data[:400]) is None
