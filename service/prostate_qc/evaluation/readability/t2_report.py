"""How the T2's checks answer on real scans: as they are, spoiled by degrees, and with sound look-alikes."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from rich.console import Console
from rich.progress import track

from prostate_qc.assess.examiner import Examiner
from prostate_qc.errors import ProstateQCError
from prostate_qc.evaluation.reporting import table
from prostate_qc.imaging.diffusion import Diffusion
from prostate_qc.imaging.files import read_volume
from prostate_qc.imaging.orientation import upright
from prostate_qc.imaging.volume import Volume
from prostate_qc.measure.bundle import DEFAULT_BUNDLE, T2
from prostate_qc.results import CheckStatus, Recommendation, Verdict
from prostate_qc.settings import Settings
from prostate_qc.simulation.faults.look_alikes import LOOK_ALIKES
from prostate_qc.simulation.faults.subject import Subject, regridded
from prostate_qc.simulation.faults.t2 import T2_FAULTS
from prostate_qc.training.cases import read_cases, read_unmasked
from prostate_qc.training.patients import Learned

ACCEPT, REVIEW, RESCAN, CANNOT_ASSESS = Recommendation
COUNTS = [each.value for each in Recommendation]


@dataclass(frozen=True)
class SoundScan:
    """A real T2. One that `is_native` has its own pixels; a resized copy is too coarse to spoil."""

    name: str
    image: Volume
    is_native: bool


@dataclass(frozen=True)
class Trial:
    """The verdict on one scan with one fault or look-alike, which is `kind`."""

    kind: str
    severity: float
    verdict: Verdict


def unseen_scans(cases: Path, further: Sequence[Path], bundle: Path | None = None) -> list[SoundScan]:
    """Read the listed T2s, masked or not, that the network never learned from, and `further` ones."""
    learned = Learned.by(bundle or DEFAULT_BUNDLE, T2)
    if not learned.complete:
        raise ProstateQCError("The bundle does not say which patients its T2 network learned from.")
    listed = [
        (case.patient, case.image, case.true_scale) for case in read_cases(cases) if case.contrast == "t2"
    ]
    listed += [(patient, path, True) for patient, path in read_unmasked(cases)]
    listed += [(str(path), path, True) for path in further]
    return [
        SoundScan(name, upright(read_volume(path)), is_native)
        for name, path, is_native in listed
        if name not in learned
    ]


def t2_report(scans: Sequence[SoundScan], bundle: Path | None, draws: int) -> str:
    """Judge every scan as it is, and each native one with every fault and look-alike, `draws` times."""
    examiner = Examiner(Settings(bundle=bundle))
    unaltered, trials = [], []
    for number, scan in enumerate(track(scans, "T2s", console=Console(stderr=True))):
        examined = examiner.t2(scan.image)
        unaltered.append(examined.verdict)
        if not scan.is_native or examined.gland is None:
            continue
        for draw in range(draws):
            altered = _altered(scan.image, examined.gland, np.random.default_rng([number, draw]))
            trials += [Trial(kind, severity, examiner.t2(image).verdict) for kind, severity, image in altered]
    if not trials:
        raise ProstateQCError("None of these T2s has its true geometry and a gland to be found.")
    patients = sum(
        scan.is_native and bool(each.gland_volume_ml) for scan, each in zip(scans, unaltered, strict=True)
    )
    faults = [trial for trial in trials if trial.kind in T2_FAULTS]
    alikes = [trial for trial in trials if trial.kind in LOOK_ALIKES]
    groups = [
        ("Unaltered", unaltered),
        ("Ruined", [each.verdict for each in _ruined(faults)]),
        (
            "Spoiled, but sound",
            [each.verdict for each in faults if each.severity <= T2_FAULTS[each.kind].sound],
        ),
        ("With a look-alike", [each.verdict for each in alikes]),
    ]
    doubts = [(scan.name, each) for scan, each in zip(scans, unaltered, strict=True)]
    doubts += [(each.kind, each.verdict) for each in alikes]
    return "\n\n".join(
        [
            f"{len(scans)} patients; {patients} of them with simulated faults and look-alikes.",
            table(["T2s", "Scans", *COUNTS, "With a check not judged"], [_totals(*each) for each in groups]),
            f"The right fault was named first in {_named(_ruined(faults))} ruined scans.",
            table(
                ["Fault", "Sound up to", "Ruined from", "Severity: accept / review / rescan", "Named first"],
                _curves(faults),
            ),
            table(["Sound, but not accepted", "Verdict", "Reason"], _doubts(doubts)),
        ]
    )


def _altered(t2: Volume, gland: Volume, rng: np.random.Generator) -> Iterator[tuple[str, float, Volume]]:
    for name, fault in T2_FAULTS.items():
        for severity in fault.severities:
            yield name, severity, fault.spoil(t2, gland, severity, rng)
    coarse = regridded(t2, np.full(3, 4.0))  # a look-alike alters the DWI too, so it needs a stand-in for one
    subject = Subject(t2, gland, Diffusion({0.0: coarse, 800.0: Volume(coarse.voxels / 3, coarse.affine)}))
    for name, alter in LOOK_ALIKES.items():
        if (altered := alter(subject, rng).t2) is not t2:
            yield name, 0, altered


def _ruined(faults: Sequence[Trial]) -> list[Trial]:
    return [each for each in faults if each.severity >= T2_FAULTS[each.kind].ruined]


def _totals(title: str, verdicts: Sequence[Verdict]) -> list[object]:
    counts = Counter(each.recommendation for each in verdicts)
    passed_over = [each for each in verdicts if each.recommendation is not RESCAN]
    unjudged = sum(
        any(check.status is CheckStatus.NOT_JUDGED for check in each.checks) for each in passed_over
    )
    return [title, len(verdicts), *(counts[each] for each in Recommendation), unjudged]


def _named(ruined: Sequence[Trial]) -> str:
    right = sum(each.verdict.reasons[0].code == T2_FAULTS[each.kind].check for each in ruined)
    return f"{right} of {len(ruined)}"


def _curves(faults: Sequence[Trial]) -> Iterator[list[object]]:
    """Give each fault's row. A scan that could not be assessed is in none of the three counts."""
    for name, fault in T2_FAULTS.items():
        own, points = [each for each in faults if each.kind == name], []
        for severity in fault.severities:
            counts = Counter(each.verdict.recommendation for each in own if each.severity == severity)
            lead = f"{severity:g} {fault.unit}: " if fault.unit else ""
            points.append(f"{lead}{counts[ACCEPT]}/{counts[REVIEW]}/{counts[RESCAN]}")
        limits = [f"{each:g} {fault.unit}" if fault.unit else "–" for each in (fault.sound, fault.ruined)]
        yield [name, *limits, "; ".join(points), _named(_ruined(own))]


def _doubts(verdicts: Sequence[tuple[str, Verdict]]) -> list[list[object]]:
    return [
        [name, each.recommendation, each.reasons[0].text]
        for name, each in verdicts
        if each.recommendation is not ACCEPT
    ]
