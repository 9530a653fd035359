"""One run of every trial of the warp, as Markdown."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from prostate_qc.assess.criteria import Criteria, default_criteria
from prostate_qc.evaluation.reporting import table
from prostate_qc.evaluation.warp import tables
from prostate_qc.evaluation.warp.guards import FAULTS, GUARDS, SOUND, guard_trials
from prostate_qc.evaluation.warp.real import agreement, real_trials, real_warps
from prostate_qc.evaluation.warp.subjects import Subjects, standing
from prostate_qc.evaluation.warp.trials import TrialLog, draw_warps, simulated_trials
from prostate_qc.measure.bundle import DISPLACEMENT, SEGMENTER
from prostate_qc.measure.models import Models
from prostate_qc.simulation.anatomy import Anatomy
from prostate_qc.simulation.fields import LEFT_OUT, TRAINED
from prostate_qc.simulation.real_exams import RealExam, read_exams
from prostate_qc.training.patients import Learned

SEED = 5
Section = tuple[str, str]


@dataclass(frozen=True)
class Counts:
    """The trials on synthesised DWI, on each real exam, and of each fault or look-alike."""

    simulated: int
    real: int
    guards: int


def distortion_report(
    lists: Sequence[Path], bundle: Path, fold: int | None, exams: Path | None, counts: Counts, work: Path
) -> str:
    """Measure a bundle on the patients of some lists of cases and of a folder of exams."""
    models, criteria = Models(bundle), default_criteria(bundle)
    learned, log = Learned.by(bundle, SEGMENTER, DISPLACEMENT), TrialLog(work, models)
    subjects = Subjects.choose(lists, exams, fold, models, learned)
    real, sections = read_exams(exams) if exams else [], []
    for is_unseen in (True, False):
        if group := [exam for exam in real if (exam.patient not in learned) is is_unseen]:
            who = f"{_patients(group)}, {standing(is_unseen, learned)}"
            sections += [
                (f"Real DWI, {who}: {what}", text) for what, text in _real(log, group, counts, criteria)
            ]
    who = f"{_patients(subjects.anatomies)}, {subjects.standing}"
    for what, text in _synthesised(log, subjects.anatomies, counts, criteria):
        sections.append((f"Synthesised DWI, {who}: {what}", text))
    return "\n\n".join(
        [f"Bundle `{models.version}`.", *(f"### {title}\n\n{text}" for title, text in sections)]
    )


def _patients(subjects: Sequence[RealExam | Anatomy]) -> str:
    count = len({each.patient for each in subjects})
    return f"{count} patient{'s' * (count != 1)}"


def _real(log: TrialLog, exams: Sequence[RealExam], counts: Counts, criteria: Criteria) -> Iterator[Section]:
    rows = [
        [number, name, f"{warp_mm:.2f}", f"{apart_mm:.2f}"]
        for number, exam in enumerate(exams, 1)
        for name, warp_mm, apart_mm in agreement(log.models, exam)
    ]
    yield "each image alone", table(["Exam", "Image", "Warp, mm", "From the lowest b's field, p95, mm"], rows)
    warps = real_warps(counts.real)
    trials = [trial for exam in exams for trial in log.run(real_trials, counts.real, exam, warps, SEED)]
    yield "error of the change under an added warp", tables.errors(trials)
    yield "verdicts by added warp", tables.verdicts(tables.by_size(trials), criteria)


def _synthesised(
    log: TrialLog, anatomies: Sequence[Anatomy], counts: Counts, criteria: Criteria
) -> Iterator[Section]:
    warps = draw_warps(counts.simulated, TRAINED + LEFT_OUT, np.random.default_rng(SEED))
    trials = log.run(simulated_trials, len(warps), anatomies, warps, SEED)
    guards = {
        name: log.run(guard_trials, count, anatomies, name, count, SEED + number)
        for number, (name, guard) in enumerate(GUARDS.items(), 1)
        if (count := guard.share * counts.guards)
    }
    usual = [trial for trial in trials if not trial.is_noisy]
    noisy = tables.by_size([trial for trial in trials if trial.is_noisy], ", noisy")
    yield "absolute error", tables.errors(usual)
    yield "uncertainty", tables.intervals(trials, criteria)
    yield "verdicts by true warp", tables.verdicts(tables.by_size(usual) | noisy, criteria)
    yield "acceptable against severe", tables.classes(usual, criteria)
    yield "cause and phase axis", tables.diagnoses(usual, guards, criteria)
    yield "faults that are no warp", tables.verdicts({name: guards[name] for name in FAULTS}, criteria)
    yield "sound scans that look odd", tables.verdicts({name: guards[name] for name in SOUND}, criteria)
