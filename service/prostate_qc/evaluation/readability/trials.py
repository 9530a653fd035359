"""Copies of a real exam, each with one fault or one look-alike, and what the product says of them."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path
from zlib import crc32

import numpy as np

from prostate_qc.assess.advice import is_at_fault
from prostate_qc.assess.exam import gravity
from prostate_qc.assess.examiner import Examination, Examiner, T2Examination
from prostate_qc.checks.catalogue import catalogue
from prostate_qc.checks.warp.evidence import WarpCheck
from prostate_qc.dicom.folder import files_under, read_folder
from prostate_qc.dicom.load import load_diffusion, load_volume
from prostate_qc.imaging.diffusion import Diffusion
from prostate_qc.imaging.maps import Maps
from prostate_qc.imaging.pair import finite_upright
from prostate_qc.imaging.volume import Volume
from prostate_qc.plan.attempts import plan_study
from prostate_qc.results import CheckStatus, Recommendation, Role, Value
from prostate_qc.simulation.faults.dwi import DWI_FAULTS, DwiFault
from prostate_qc.simulation.faults.look_alikes import LOOK_ALIKES
from prostate_qc.simulation.faults.subject import Subject
from prostate_qc.simulation.faults.t2 import T2_FAULTS, T2Fault

FAULTS: dict[tuple[Role, str], T2Fault | DwiFault] = {
    **{(Role.T2, name): fault for name, fault in T2_FAULTS.items()},
    **{(Role.DWI, name): fault for name, fault in DWI_FAULTS.items()},
}


class Truth(StrEnum):
    UNALTERED = "unaltered"
    LOOK_ALIKE = "look-alike"
    SOUND = "sound"
    BETWEEN = "between"
    RUINED = "ruined"


class Alteration(Value):
    """What is done to one copy. `role` is that of the series which gets a fault."""

    truth: Truth
    name: str = ""
    role: Role | None = None
    severity: float = 0
    copy_number: int = 0


class Trial(Alteration):
    """`failed`, `marginal` and `not_judged` hold the codes of checks of readability, not the warp's."""

    patient: str
    recommendation: Recommendation
    at_fault: list[Role]
    first_reason: str
    failed: list[str]
    marginal: list[str]
    not_judged: list[str]


def alterations(copies: int) -> list[Alteration]:
    """List the copies of one scan: `copies` of each ruin and look-alike, and a third as many of the rest."""
    listed = [Alteration(truth=Truth.UNALTERED)]
    for number in range(copies):
        listed += [Alteration(truth=Truth.LOOK_ALIKE, name=name, copy_number=number) for name in LOOK_ALIKES]
        for (role, name), fault in FAULTS.items():
            for severity in fault.severities:
                milder = Truth.SOUND if severity <= fault.sound else Truth.BETWEEN
                truth = Truth.RUINED if severity >= fault.ruined else milder
                if truth is Truth.RUINED or number % 3 == 0:
                    listed.append(
                        Alteration(truth=truth, name=name, role=role, severity=severity, copy_number=number)
                    )
    return listed


@dataclass(frozen=True)
class RealScan:
    """A DWI with its T2, which has been examined once for all the copies that leave it alone."""

    patient: str
    key: str
    subject: Subject
    t2: T2Examination

    def trial(self, alteration: Alteration, examiner: Examiner) -> Trial:
        """Alter a copy and assess it. Its headers are left out, so that only the pixels can give it away."""
        rng = np.random.default_rng(crc32(f"{self.key} {alteration.model_dump_json()}".encode()))
        subject, name, severity = self.subject, alteration.name, alteration.severity
        if alteration.truth is Truth.LOOK_ALIKE:
            subject = LOOK_ALIKES[name](subject, rng)
        elif alteration.role is Role.T2:
            subject = replace(subject, t2=T2_FAULTS[name].spoil(subject.t2, subject.gland, severity, rng))
        elif alteration.role is Role.DWI:
            subject = replace(subject, dwi=DWI_FAULTS[name].spoil(subject, severity, rng))
        t2 = self.t2 if subject.t2 is self.subject.t2 else examiner.t2(subject.t2)
        return _trial(alteration, self.patient, examiner.dwi(t2, subject.dwi))


def real_scans(root: Path, patients: Collection[str], examiner: Examiner) -> Iterator[RealScan]:
    """Read each attempt under `root` with two b-values and a T2 with a gland. No `patients` means all."""
    folder = read_folder(files_under(root))
    for plan in map(plan_study, folder.studies):
        patient = plan.first.patient_id
        for attempt in plan.attempts if patient in patients or not patients else []:
            if attempt.t2 and len(attempt.images.acquired) > 1:
                image = finite_upright(load_volume(attempt.t2.stack, folder.read))
                if (t2 := examiner.t2(image)).gland:
                    dwi = load_diffusion(attempt.images, folder.read).each(finite_upright)
                    subject = Subject(image, t2.gland, _aligned(dwi, examiner.dwi(t2, dwi).maps))
                    yield RealScan(patient, attempt.key, subject, t2)


def _aligned(dwi: Diffusion, maps: Maps | None) -> Diffusion:
    """Put the images on one grid, and take the gland's bulk shift out of their coordinates.

    Otherwise what is painted at one point would lie in different tissue on the T2 and on the DWI.
    """
    grid, back = dwi.acquired[min(dwi.acquired)].grid, np.eye(4)
    if maps:
        inside = maps.t2_gland.resampled(maps.displacement.grid).voxels > 0.5
        back[:3, 3] = -maps.displacement.voxels[inside].mean(axis=0)
    return dwi.each(lambda volume: Volume(volume.resampled(grid).voxels, back @ grid.affine))


def _trial(alteration: Alteration, patient: str, examination: Examination) -> Trial:
    t2, dwi = examination.t2.verdict, examination.verdict
    gravest = max(t2, dwi, key=lambda verdict: gravity(verdict.recommendation))
    checks = [each for each in [*t2.checks, *dwi.checks] if not isinstance(catalogue()[each.code], WarpCheck)]
    is_short = {Role.T2: t2.recommendation is not Recommendation.ACCEPT, Role.DWI: is_at_fault(dwi)}

    def codes(status: CheckStatus) -> list[str]:
        return [check.code for check in checks if check.status is status]

    return Trial(
        **dict(alteration),
        patient=patient,
        recommendation=gravest.recommendation,
        at_fault=[role for role, is_blamed in is_short.items() if is_blamed],
        first_reason=gravest.reasons[0].code,
        failed=codes(CheckStatus.FAIL),
        marginal=codes(CheckStatus.MARGINAL),
        not_judged=codes(CheckStatus.NOT_JUDGED),
    )
