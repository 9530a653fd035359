"""The phantom as an exam: DICOM series as a console would send them, clean, distorted or spoiled."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
from pydicom.dataset import Dataset

from prostate_qc.dicom import mr_writer
from prostate_qc.imaging.diffusion import Diffusion
from prostate_qc.imaging.orientation import phase_direction
from prostate_qc.imaging.pair import smoothed_for
from prostate_qc.imaging.volume import Grid, Volume
from prostate_qc.results import PhaseAxis
from prostate_qc.simulation.faults.dwi import DWI_FAULTS
from prostate_qc.simulation.faults.subject import Subject
from prostate_qc.simulation.faults.t2 import T2_FAULTS, with_gas
from prostate_qc.simulation.phantom import DWI_NOISE, Pelvis, PhantomScan, with_noise

T2_FIELD_OF_VIEW_MM = 180.0
DWI_FIELD_OF_VIEW_MM = 200.0
SIMULATION_MATRIX = 160
FIRST_DWI_SERIES = 3
B_VALUES = (50, 400, 800)


@dataclass(frozen=True)
class PhantomExam(mr_writer.Exam):
    """One patient in one study. `seed` and `gland_ml` choose the anatomy, as for `Pelvis`."""

    patient_name: str = "PHANTOM^CLEAN"
    patient_id: str = field(
        default_factory=lambda: f"PHANTOM-{np.random.default_rng().integers(1 << 32):08X}"
    )
    seed: int = 0
    gland_ml: float | None = 45.0
    slices: int = 22
    slice_mm: float = 3.0

    def t2(
        self,
        *,
        matrix: int = 256,
        number: int = 2,
        fault: str | None = None,
        severity: float | None = None,
        gas_ml: float = 0,
    ) -> list[Dataset]:
        """Make a T2 series. A `fault` of `T2_FAULTS` ruins it, unless a milder `severity` is given.

        `gas_ml` is added to whatever the rectum holds.
        """
        scan, rng = self.scan(matrix), np.random.default_rng([self.seed, number])
        image = with_gas(scan.t2, scan.gland, gas_ml, rng) if gas_ml else scan.t2
        if fault:
            kind = T2_FAULTS[fault]
            image = kind.spoil(image, scan.gland, kind.ruined if severity is None else severity, rng)
        return mr_writer.t2_series(self, image, number=number)

    def scan(self, matrix: int = 256) -> PhantomScan:
        """Give the T2 as a volume, with the true gland."""
        return self._pelvis.scan(self._grid(T2_FIELD_OF_VIEW_MM, matrix))

    def dwi(
        self,
        warp_mm: float = 0.0,
        *,
        b_values: Sequence[float] = B_VALUES,
        phase_axis: PhaseAxis = PhaseAxis.COL,
        repeat: int = 0,
        matrix: int = 112,
        family: str = "gas",
        bulk_mm: float = 0.0,
        noise: float = 1.0,
        fault: str | None = None,
        severity: float | None = None,
    ) -> list[Dataset]:
        """Make a DWI series whose true `local_p95_mm` is `warp_mm`. Each `repeat` is a later series.

        `family` is one of `fields.Family`, `bulk_mm` a shift along the phase axis, and `noise` a multiple of
        the usual noise. A `fault` of `DWI_FAULTS` ruins it, unless a milder `severity` is given.
        """
        rng = np.random.default_rng([self.seed, repeat])
        scan = self._pelvis.scan(self._grid(DWI_FIELD_OF_VIEW_MM, SIMULATION_MATRIX), b_values, noise=0)
        volumes = scan.dwi
        if warp_mm or bulk_mm:
            volumes = _distorted(scan, rng, family, warp_mm, bulk_mm, phase_axis)
        grid = self._grid(DWI_FIELD_OF_VIEW_MM, matrix)
        acquired = {
            # Consoles average more often at higher b-values.
            b: with_noise(
                smoothed_for(volume, grid.spacing_mm).resampled(grid),
                noise * DWI_NOISE / (1 + b / 400) ** 0.5,
                rng,
            )
            for b, volume in volumes.items()
        }
        if fault:
            kind, direction = DWI_FAULTS[fault], phase_direction(phase_axis, grid)
            subject = Subject(scan.t2, scan.gland, Diffusion(acquired, phase_direction=direction))
            acquired = kind.spoil(subject, kind.ruined if severity is None else severity, rng).acquired
        return mr_writer.dwi_series(self, acquired, phase_axis=phase_axis, number=FIRST_DWI_SERIES + repeat)

    def write(self, folder: Path, warp_mm: float = 0.0) -> list[Path]:
        """Write the T2 and one DWI as files."""
        return mr_writer.save(self.t2() + self.dwi(warp_mm), folder)

    @cached_property
    def _pelvis(self) -> Pelvis:
        return Pelvis(self.seed, self.gland_ml)

    def _grid(self, field_of_view_mm: float, matrix: int) -> Grid:
        spacing_mm = np.array([field_of_view_mm / matrix, field_of_view_mm / matrix, self.slice_mm])
        return Grid.around(np.zeros(3), np.eye(3), spacing_mm, (self.slices, matrix, matrix))


def _distorted(
    scan: PhantomScan, rng: np.random.Generator, family: str, warp_mm: float, bulk_mm: float, axis: PhaseAxis
) -> dict[float, Volume]:
    """The simulator needs torch, which a clean exam can do without."""
    import torch

    from prostate_qc.simulation.fields import Family, distort, draw_field
    from prostate_qc.simulation.scene import Scene

    scene = Scene(scan.gland.grid, torch.from_numpy(scan.gland.voxels), rng)
    shift = draw_field(scene, Family(family) if warp_mm else Family.UNIFORM, warp_mm, bulk_mm)
    return {b: distort(volume, shift, list(PhaseAxis).index(axis)) for b, volume in scan.dwi.items()}
