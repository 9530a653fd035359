"""Volumes as MR Image Storage objects, with public attributes only: what a console would send."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import ExplicitVRLittleEndian, MRImageStorage, generate_uid

from prostate_qc.imaging.volume import Volume
from prostate_qc.results import PhaseAxis

SERIES_INTERVAL = timedelta(minutes=4)


@dataclass(frozen=True)
class Exam:
    """What the series of one study share. Series n starts n × `SERIES_INTERVAL` after `started_at`."""

    patient_name: str
    patient_id: str
    accession_number: str = ""
    station_name: str = "PHANTOM"
    started_at: datetime = field(default_factory=datetime.now)
    study_uid: str = field(default_factory=generate_uid)
    frame_uid: str = field(default_factory=generate_uid)


def t2_series(exam: Exam, volume: Volume, *, number: int = 2) -> list[Dataset]:
    """A turbo spin echo series, one object per slice. Voxels are rounded to unsigned 16 bits."""
    attributes = _series(exam, number, "T2 axial") | {
        "ImageType": ["ORIGINAL", "PRIMARY", "M"],
        "ScanningSequence": "SE",
        "EchoTime": 104,
        "RepetitionTime": 5000,
        "EchoTrainLength": 25,
        "InPlanePhaseEncodingDirection": "ROW",
    }
    return _slices(attributes, volume, first_instance=1)


def dwi_series(
    exam: Exam, volumes: Mapping[float, Volume], *, phase_axis: PhaseAxis = PhaseAxis.COL, number: int = 3
) -> list[Dataset]:
    """A single-shot echo-planar series of trace images, one b-value after another."""
    attributes = _series(exam, number, "DWI axial") | {
        "ImageType": ["ORIGINAL", "PRIMARY", "DIFFUSION"],
        "ScanningSequence": ["SE", "EP"],
        "EchoTime": 63,
        "RepetitionTime": 4000,
        "EchoTrainLength": 48,
        "InPlanePhaseEncodingDirection": phase_axis.upper(),
    }
    datasets: list[Dataset] = []
    for b_value, volume in sorted(volumes.items()):
        datasets += _slices(attributes | {"DiffusionBValue": float(b_value)}, volume, len(datasets) + 1)
    return datasets


def save(datasets: Iterable[Dataset], folder: Path) -> list[Path]:
    """Write each object into `folder`, under a name that sorts by series and instance."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = []
    for dataset in datasets:
        name = f"{dataset.SeriesNumber:03}-{dataset.InstanceNumber:04}-{dataset.SOPInstanceUID[-12:]}.dcm"
        dataset.save_as(folder / name, enforce_file_format=True)
        paths.append(folder / name)
    return paths


def _series(exam: Exam, number: int, description: str) -> dict[str, object]:
    started_at = exam.started_at + number * SERIES_INTERVAL
    return {
        "SpecificCharacterSet": "ISO_IR 192",
        "SOPClassUID": MRImageStorage,
        "PatientName": exam.patient_name,
        "PatientID": exam.patient_id,
        "PatientBirthDate": "",
        "PatientSex": "M",
        "StudyInstanceUID": exam.study_uid,
        "StudyID": "1",
        "StudyDate": f"{exam.started_at:%Y%m%d}",
        "StudyTime": f"{exam.started_at:%H%M%S}",
        "AccessionNumber": exam.accession_number,
        "ReferringPhysicianName": "",
        "Modality": "MR",
        "Manufacturer": "Synthetic",
        "StationName": exam.station_name,
        "SeriesInstanceUID": generate_uid(),
        "SeriesNumber": number,
        "SeriesDescription": description,
        "SeriesDate": f"{started_at:%Y%m%d}",
        "SeriesTime": f"{started_at:%H%M%S}",
        "AcquisitionDate": f"{started_at:%Y%m%d}",
        "AcquisitionTime": f"{started_at:%H%M%S}",
        "BodyPartExamined": "PROSTATE",
        "PatientPosition": "HFS",
        "FrameOfReferenceUID": exam.frame_uid,
        "PositionReferenceIndicator": "",
        "SequenceVariant": "SK",
        "ScanOptions": "",
        "MRAcquisitionType": "2D",
        "MagneticFieldStrength": 3,
    }


def _slices(attributes: dict[str, object], volume: Volume, first_instance: int) -> list[Dataset]:
    grid = volume.grid
    column_mm, row_mm, slice_mm = _decimals(grid.spacing_mm)
    datasets = []
    for index, pixels in enumerate(np.rint(volume.voxels.clip(0, 65535)).astype("<u2")):
        dataset = Dataset()
        dataset.update(attributes)  # type: ignore[arg-type]
        dataset.SOPInstanceUID = generate_uid()
        dataset.InstanceNumber = first_instance + index
        dataset.ImagePositionPatient = _decimals(grid.to_patient(np.array([0.0, 0.0, index])))
        dataset.ImageOrientationPatient = _decimals(grid.axes[:, :2].T.ravel())
        dataset.PixelSpacing = [row_mm, column_mm]
        dataset.SliceThickness = dataset.SpacingBetweenSlices = slice_mm
        dataset.file_meta = FileMetaDataset()
        dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        dataset.file_meta.MediaStorageSOPClassUID = dataset.SOPClassUID
        dataset.file_meta.MediaStorageSOPInstanceUID = dataset.SOPInstanceUID
        dataset.set_pixel_data(pixels, "MONOCHROME2", 16, generate_instance_uid=False)
        datasets.append(dataset)
    return datasets


def _decimals(values: Iterable[float]) -> list[str]:
    return [f"{value:.7f}" for value in values]
