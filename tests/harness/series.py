"""Small DICOM series for the readers' and the planner's tests, and ways to make them a vendor's."""

from copy import deepcopy
from datetime import datetime

import numpy as np
from pydicom import Dataset
from pydicom.uid import EnhancedMRImageStorage, generate_uid

from prostate_qc.dicom import mr_writer
from prostate_qc.dicom.load import load_diffusion, load_volume
from prostate_qc.dicom.parse import read_header
from prostate_qc.imaging.volume import Grid, Volume
from prostate_qc.plan.attempts import plan_study
from tests.harness.exams import encoded

EXAM = mr_writer.Exam("PHANTOM^SMALL", "SMALL-1", started_at=datetime(2026, 3, 4, 9))
SLICES = 14
SHAPE = (SLICES, 20, 24)
ADC = ["DERIVED", "PRIMARY", "DIFFUSION", "ADC"]
TRACE = ["DERIVED", "PRIMARY", "DIFFUSION", "TRACEW"]
CALCULATED = ["DERIVED", "PRIMARY", "DIFFUSION", "CALC_BVALUE"]


def volume(level=1000, *, shape=SHAPE, spacing_mm=(7, 8, 3), tilt_degrees=20, centre_mm=(5, -10, 30)):
    """Every voxel tells where it is, so a slice out of place shows."""
    cos, sin = np.cos(np.radians(tilt_degrees)), np.sin(np.radians(tilt_degrees))
    axes = np.array([[1, 0, 0], [0, cos, -sin], [0, sin, cos]])
    z, y, x = np.indices(shape)
    grid = Grid.around(np.array(centre_mm, float), axes, np.array(spacing_mm, float), shape)
    return Volume((level + 20 * z + 2 * y + x).astype(np.float32), grid.affine)


def at_b(b_value, **geometry):
    return volume(3000 - int(b_value), **geometry)


def t2(number=2, *, exam=EXAM, geometry=None, **attributes):
    return edited(mr_writer.t2_series(exam, volume(**geometry or {}), number=number), **attributes)


def dwi(number=3, b_values=(50, 800), *, exam=EXAM, geometry=None, **attributes):
    volumes = {b_value: at_b(b_value, **geometry or {}) for b_value in b_values}
    return edited(mr_writer.dwi_series(exam, volumes, number=number), **attributes)


def derived(number, image_type, *, of, b_value=800, **attributes):
    """A map that the console made from series `of`."""
    made = dwi(of, [b_value], ImageType=image_type, SeriesDescription="", **attributes)
    return edited(made, SeriesNumber=number)


def edited(datasets, **attributes):
    """None removes an attribute."""
    for dataset in datasets:
        for keyword, value in attributes.items():
            if value is None:
                dataset.pop(keyword, None)
            else:
                setattr(dataset, keyword, value)
    return datasets


def joined(*series):
    """As one series."""
    first = series[0][0]
    images = [image for each in series for image in each]
    return edited(images, SeriesInstanceUID=first.SeriesInstanceUID, SeriesNumber=first.SeriesNumber)


def add_private(dataset, group, creator, offset, vr, value):
    dataset.private_block(group, creator, create=True).add_new(offset, vr, value)


def item(**attributes):
    return edited([Dataset()], **attributes)


def enhanced(datasets):
    """The series as one Enhanced MR object, with its frames in the given order."""
    whole = deepcopy(datasets[0])
    whole.SOPClassUID = whole.file_meta.MediaStorageSOPClassUID = EnhancedMRImageStorage
    whole.SOPInstanceUID = generate_uid()
    whole.EchoPlanarPulseSequence = "YES" if "EP" in whole.ScanningSequence else "NO"
    whole.NumberOfFrames, whole.PixelData = len(datasets), b"".join(each.PixelData for each in datasets)
    whole.SharedFunctionalGroupsSequence = item(
        PixelMeasuresSequence=item(PixelSpacing=whole.PixelSpacing, SliceThickness=whole.SliceThickness),
        PlaneOrientationSequence=item(ImageOrientationPatient=whole.ImageOrientationPatient),
        MRTimingAndRelatedParametersSequence=item(RepetitionTime=whole.RepetitionTime),
        MRFOVGeometrySequence=item(InPlanePhaseEncodingDirection="COLUMN"),
    )
    whole.PerFrameFunctionalGroupsSequence = [
        item(
            PlanePositionSequence=item(ImagePositionPatient=each.ImagePositionPatient),
            MREchoSequence=item(EffectiveEchoTime=float(each.EchoTime)),
            MRImageFrameTypeSequence=item(FrameType=each.ImageType),
            MRDiffusionSequence=item(DiffusionBValue=each.get("DiffusionBValue")),
            PixelValueTransformationSequence=item(RescaleSlope=each.get("RescaleSlope", 1)),
        )[0]
        for each in datasets
    ]
    moved = "PixelSpacing SliceThickness ImageOrientationPatient ImagePositionPatient RepetitionTime EchoTime"
    moved += " InPlanePhaseEncodingDirection DiffusionBValue RescaleSlope ScanningSequence"
    return edited([whole], **dict.fromkeys(moved.split()))


class Study:
    """Objects (data sets or bytes) as they would be received, planned and loaded."""

    def __init__(self, *series, rules=(), assess_anyway=False):
        objects = [each if isinstance(each, bytes) else encoded(each) for part in series for each in part]
        self.headers = [read_header(data) for data in objects]
        self.files = {header.key: data for header, data in zip(self.headers, objects, strict=True)}
        self.plan = plan_study(self.headers, lambda _: rules, assess_anyway=assess_anyway)

    @property
    def attempt(self):
        (attempt,) = self.plan.attempts
        return attempt

    @property
    def roles(self):
        return [series.role for series in self.plan.series]

    @property
    def faults(self):
        return [fault.code for scan in (self.attempt, self.attempt.t2) if scan for fault in scan.faults]

    @property
    def pairs(self):
        """The series numbers of each attempt's DWI and T2, and its purpose."""
        return [
            (each.series_number, each.t2.stack.header.series_number, each.purpose)
            for each in self.plan.attempts
        ]

    def diffusion(self):
        return load_diffusion(self.attempt.images, self.files.__getitem__)

    def t2(self):
        return load_volume(self.plan.t2s[0].stack, self.files.__getitem__)


def assert_same(found, expected, *, atol=1e-3):
    np.testing.assert_allclose(found.affine, expected.affine, atol=1e-4)
    np.testing.assert_allclose(found.voxels, expected.voxels, atol=atol)
