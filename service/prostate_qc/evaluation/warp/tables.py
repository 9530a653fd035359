"""Trials summed up as Markdown tables."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import partial

import numpy as np

from prostate_qc.assess.criteria import Criteria
from prostate_qc.assess.policy import judge
from prostate_qc.evaluation.reporting import interval, mean_with_interval, table
from prostate_qc.evaluation.warp.calibration import is_graded, is_severe
from prostate_qc.evaluation.warp.guards import GUARDS
from prostate_qc.evaluation.warp.trials import Trial
from prostate_qc.results import Cause, CheckStatus, DwiVerdict, Recommendation
from prostate_qc.simulation.fields import LEFT_OUT, TRAINED, true_cause
from prostate_qc.site.scores import Scores

BANDS_MM = ((0, 2), (2, 3), (3, 5), (5, 6), (6, 11))
ERRORS_FROM_MM, OUTLINES_FROM_MM = 2, 6  # a share of a smaller warp is mostly noise


def by_size(trials: Sequence[Trial], suffix: str = "") -> dict[str, list[Trial]]:
    """Group trials by their true warp."""
    bands = {
        f"{low}–{high} mm{suffix}": [t for t in trials if low <= t.size_mm < high] for low, high in BANDS_MM
    }
    return {name: band for name, band in bands.items() if band}


def errors(trials: Sequence[Trial]) -> str:
    """Tabulate the error of the field by family, beside that of answering "no distortion"."""
    groups = {family.value: (family,) for family in TRAINED + LEFT_OUT}
    rows = []
    for name, families in {**groups, "**all**": TRAINED + LEFT_OUT, "**never trained on**": LEFT_OUT}.items():
        group = [t for t in trials if t.family in families and t.size_mm >= ERRORS_FROM_MM and t.measured]
        cells = [
            _mean((trial, trial.error_mm) for trial in group),
            _mean((trial, trial.worst_fifth_mm) for trial in group),
            _mean((trial, trial.unanswered_mm) for trial in group),
            _mean(((trial, (trial.read_mm or 0) / trial.size_mm - 1) for trial in group), "+.0%"),
            _mean(((t, t.outline_follows) for t in group if t.size_mm >= OUTLINES_FROM_MM), ".0%"),
        ]
        rows.append([name, len(group), *cells])
    sizes = ["Whole gland, mm", "Most displaced fifth, mm", 'The same for "no distortion"']
    return table(["Family", "Warps", *sizes, "Bias of p95", "Outline follows"], rows)


def intervals(trials: Sequence[Trial], criteria: Criteria) -> str:
    """Tabulate how often the true warp lies within `uncertainty_mm` of a reading that is published."""
    readings = [(trial, _verdict(trial, criteria).displacement) for trial in trials]
    rows = []
    for name, kinds in {
        "Usual noise": {False},
        "Signal over noise of 2 to 6": {True},
        "**All**": {False, True},
    }.items():
        group = [
            (trial, each.local_p95_mm - trial.size_mm, each.uncertainty_mm)
            for trial, each in readings
            if trial.is_noisy in kinds and each.local_p95_mm is not None and each.uncertainty_mm is not None
        ]
        cells = [
            _mean(((trial, abs(off_mm) <= doubt_mm) for trial, off_mm, doubt_mm in group), ".0%"),
            _mean((trial, doubt_mm) for trial, _, doubt_mm in group),
            _mean(((trial, off_mm) for trial, off_mm, _ in group if is_severe(trial)), "+.2f"),
        ]
        rows.append([name, len(group), *cells])
    return table(
        ["Scans", "Count", "Truth inside the interval", "Half-width, mm", "Bias from 5 mm, mm"], rows
    )


def verdicts(groups: Mapping[str, Sequence[Trial]], criteria: Criteria) -> str:
    """Tabulate the recommendations of the checks of warp alone, and how often they name pile-up or a void."""
    rows = []
    for name, group in groups.items():
        found = [_verdict(trial, criteria) for trial in group]
        counts = Counter(verdict.recommendation for verdict in found)
        checks = (check for verdict in found for check in verdict.checks)
        patches = sum(
            check.code == "signal_fault" and check.status is CheckStatus.MARGINAL for check in checks
        )
        rows.append([name, len(group), *(counts[each] for each in Recommendation), patches])
    return table(["Scans", "Count", *(f"`{each}`" for each in Recommendation), "Pile-up or void named"], rows)


def classes(trials: Sequence[Trial], criteria: Criteria) -> str:
    """Tabulate how well each kind of evidence tells severe from acceptable. Unjudged counts as severe."""
    trials = [trial for trial in trials if is_graded(trial)]
    found = [_verdict(trial, criteria) for trial in trials]
    middle_mm = (criteria.limits.acceptable_mm + criteria.limits.severe_mm) / 2
    evidence = {
        f"`local_p95_mm` over {middle_mm:g}": [
            (warp_mm := each.displacement.local_p95_mm) and warp_mm / (warp_mm + middle_mm) for each in found
        ],
        "AutoIQ's ensemble": [each.rescan_probability for each in found],
    }
    severe, patients = np.array([is_severe(trial) for trial in trials]), [trial.patient for trial in trials]
    rows = []
    for name, values in evidence.items():
        figures = partial(_figures, severe, np.array([1.0 if value is None else value for value in values]))
        if overall := figures(np.arange(len(trials))):
            cells = zip(overall, *interval(patients, figures), strict=True)
            rows.append([name, len(trials), *("{:.3f} ({:.3f} to {:.3f})".format(*cell) for cell in cells)])
    return table(["Evidence", "Scans", "AUC", "Accuracy", "F1"], rows)


def diagnoses(simulated: Sequence[Trial], guards: Mapping[str, Sequence[Trial]], criteria: Criteria) -> str:
    """Tabulate the cause named for severe warps, shifts and short stacks, and the axis that is worked out."""
    causes = [(trial, true_cause(trial.family)) for trial in simulated if is_severe(trial)]
    causes += [(trial, GUARDS[name].cause) for name, trials in guards.items() for trial in trials]
    answers = {
        f"Cause `{cause}`": [(t, _verdict(t, criteria).cause is cause) for t, true in causes if true is cause]
        for cause in Cause
    }
    answers["Phase axis, unstated, warps from 3 mm"] = [
        (trial, trial.measured.phase_direction is trial.phase_direction)
        for trial in simulated
        if trial.measured and not trial.axis_named and trial.size_mm >= criteria.limits.acceptable_mm
    ]
    rows = [[name, len(given), _mean(given, ".0%")] for name, given in answers.items() if given]
    return table(["Question", "Scans", "Right"], rows)


def _verdict(trial: Trial, criteria: Criteria) -> DwiVerdict:
    if trial.measured is None:
        return DwiVerdict(recommendation=Recommendation.CANNOT_ASSESS)
    return judge(trial.measured, [], criteria)


def _mean(pairs: Iterable[tuple[Trial, float | None]], style: str = ".2f") -> str:
    known = [(trial.patient, value) for trial, value in pairs if value is not None]
    return mean_with_interval([value for _, value in known], [patient for patient, _ in known], style)


def _figures(severe: np.ndarray, probability: np.ndarray, drawn: np.ndarray) -> list[float] | None:
    if severe[drawn].all() or not severe[drawn].any():
        return None
    scores = Scores.of(severe[drawn], probability[drawn])
    return [scores.auc, scores.accuracy, scores.f1]
