"""The measurement and the policy against known warps, as Markdown tables."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from prostate_qc.assess.criteria import Criteria, default_criteria
from prostate_qc.assess.policy import judge
from prostate_qc.evaluation.calibration import is_graded, is_severe
from prostate_qc.evaluation.guards import GUARDS, guard_trials
from prostate_qc.evaluation.reporting import interval, mean_with_interval, table
from prostate_qc.evaluation.trial_log import logged
from prostate_qc.evaluation.trials import Trial, draw_warps, real_trials, real_warps, simulated_trials
from prostate_qc.measure.models import Models
from prostate_qc.results import Cause, DwiVerdict, PhaseDirection, Recommendation
from prostate_qc.simulation.fields import LEFT_OUT, TRAINED, true_cause
from prostate_qc.simulation.real_exams import read_exams
from prostate_qc.site.scores import Scores
from prostate_qc.training.cases import evaluated, read_cases

SEED = 5
BANDS_MM = ((0, 2), (2, 3), (3, 5), (5, 6), (6, 7), (7, 11))


def distortion_report(
    cases: Path, bundle: Path, fold: int | None, exams: Path | None, count: int, real_count: int, work: Path
) -> str:
    models, criteria = Models(bundle), default_criteria(bundle)
    work /= f"distortion-{models.version}-{fold}"
    anatomies = [case.anatomy() for case in evaluated(read_cases(cases), fold) if case.contrast == "t2"]
    warps = draw_warps(count, TRAINED + LEFT_OUT, np.random.default_rng(SEED))
    real: list[Trial] = []
    for index, exam in enumerate(read_exams(exams) if exams else []):
        trials = partial(real_trials, models, exam, real_warps(real_count), SEED)
        real += logged(work / f"real-{index}-{real_count}.jsonl", real_count, trials)
    guards = logged(
        work / "guards.jsonl", len(anatomies) * len(GUARDS), partial(guard_trials, models, anatomies, SEED)
    )
    simulated = logged(
        work / f"synthesised-{count}.jsonl", count, partial(simulated_trials, models, anatomies, warps, SEED)
    )

    bands = {f"{low}–{high} mm": [t for t in simulated if low <= t.size_mm < high] for low, high in BANDS_MM}
    sections = {
        f"Synthesised DWI, {len(anatomies)} patients: error of the field": _errors(simulated),
        "Verdicts by true warp": _verdicts(bands, criteria),
        "Acceptable against severe": _classes([trial for trial in simulated if is_graded(trial)], criteria),
        "Cause and phase axis": _diagnoses(simulated, guards, criteria),
        "Faults that are no warp": _verdicts(
            {g: [t for t in guards if t.guard == g] for g in GUARDS}, criteria
        ),
    }
    if real:
        patients = len({trial.patient for trial in real})
        sections[f"Real DWI, {patients} patients: error of the change in the field"] = _errors(real)
        added = {
            f"{low}–{high} mm added": [t for t in real if low <= t.size_mm < high] for low, high in BANDS_MM
        }
        sections["Real DWI: verdicts"] = _verdicts(
            {name: group for name, group in added.items() if group}, criteria
        )
    return "\n\n".join(f"### {title}\n\n{text}" for title, text in sections.items())


def _finding(trial: Trial, criteria: Criteria) -> DwiVerdict:
    return (
        judge(trial.measured, [], criteria)
        if trial.measured
        else DwiVerdict(recommendation=Recommendation.CANNOT_ASSESS)
    )


def _mean(pairs: Iterable[tuple[Trial, float | None]], style: str = ".2f") -> str:
    known = [(trial.patient, value) for trial, value in pairs if value is not None]
    return mean_with_interval([value for _, value in known], [patient for patient, _ in known], style)


def _errors(trials: Sequence[Trial]) -> str:
    """Over warps from 2 mm; the outline, over those from 6 mm."""
    groups = {family.value: [family] for family in TRAINED + LEFT_OUT}
    groups |= {"**all trained**": list(TRAINED), "**all left out**": list(LEFT_OUT)}
    rows = []
    for name, families in groups.items():
        group = [
            trial for trial in trials if trial.family in families and trial.size_mm >= 2 and trial.measured
        ]
        rows.append(
            [
                name,
                len(group),
                _mean((trial, trial.error_mm) for trial in group),
                _mean((trial, trial.worst_fifth_mm) for trial in group),
                _mean(((trial, (trial.read_mm or 0) / trial.size_mm - 1) for trial in group), "+.0%"),
                _mean(((trial, trial.outline_follows) for trial in group if trial.size_mm >= 6), ".0%"),
            ]
        )
    header = [
        "Family",
        "Warps",
        "Whole gland, mm",
        "Most displaced fifth, mm",
        "Bias of p95",
        "Outline follows",
    ]
    return table(header, rows)


def _verdicts(groups: dict[str, list[Trial]], criteria: Criteria) -> str:
    rows = []
    for name, group in groups.items():
        counts = Counter(_finding(trial, criteria).recommendation for trial in group)
        rows.append([name, len(group), *(counts[each] for each in Recommendation)])
    return table(["Scans", "Count", *(f"`{each}`" for each in Recommendation)], rows)


def _classes(trials: Sequence[Trial], criteria: Criteria) -> str:
    """Each kind of evidence alone. A scan that it could not judge counts as severe."""
    findings = [_finding(trial, criteria) for trial in trials]
    middle_mm = (criteria.limits.acceptable_mm + criteria.limits.severe_mm) / 2
    evidence = {
        f"`local_p95_mm` over {middle_mm:g}": [
            (warp_mm := each.displacement.local_p95_mm) and warp_mm / (warp_mm + middle_mm)
            for each in findings
        ],
        "AutoIQ's ensemble": [each.rescan_probability for each in findings],
    }
    severe, patients = np.array([is_severe(trial) for trial in trials]), [trial.patient for trial in trials]
    rows = []
    for name, values in evidence.items():
        figures = partial(_figures, severe, np.array([1.0 if value is None else value for value in values]))
        cells = zip(figures(np.arange(len(trials))) or [], *interval(patients, figures), strict=True)
        rows.append(
            [name, len(trials), *(f"{value:.3f} ({low:.3f} to {high:.3f})" for value, low, high in cells)]
        )
    return table(["Evidence", "Scans", "AUC", "Accuracy", "F1"], rows)


def _figures(severe: np.ndarray, probability: np.ndarray, drawn: np.ndarray) -> list[float] | None:
    if severe[drawn].all() or not severe[drawn].any():
        return None
    scores = Scores.of(severe[drawn], probability[drawn])
    return [scores.auc, scores.accuracy, scores.f1]


def _diagnoses(simulated: Sequence[Trial], guards: Sequence[Trial], criteria: Criteria) -> str:
    """The cause named for severe warps, shifts and short stacks; and the axis found where none was given."""
    causes = [(trial, true_cause(trial.family)) for trial in simulated if is_severe(trial)]
    causes += [(trial, GUARDS[trial.guard].cause) for trial in guards if trial.guard]
    rows = []
    for cause in Cause:
        named = [(trial, _finding(trial, criteria).cause is cause) for trial, true in causes if true is cause]
        rows.append([f"cause `{cause}`", len(named), _mean(named, ".0%")])
    axes = [
        (trial, trial.measured.phase_direction == list(PhaseDirection)[trial.phase_index])
        for trial in simulated
        if trial.measured and not trial.axis_named and trial.size_mm >= criteria.limits.acceptable_mm
    ]
    return table(
        ["Question", "Scans", "Right"],
        [*rows, ["phase axis, warps from 3 mm", len(axes), _mean(axes, ".0%")]],
    )
