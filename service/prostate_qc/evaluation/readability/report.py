"""The tables of `evaluate readability`: headline figures, verdict against severity, and the look-alikes."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from pathlib import Path

from prostate_qc.assess.examiner import Examiner
from prostate_qc.assess.policy import ACCEPT, CANNOT_ASSESS, RESCAN, REVIEW
from prostate_qc.errors import ProstateQCError
from prostate_qc.evaluation.readability.trials import (
    FAULTS,
    Alteration,
    RealScan,
    Trial,
    Truth,
    alterations,
    real_scans,
)
from prostate_qc.evaluation.reporting import table
from prostate_qc.evaluation.trial_log import logged
from prostate_qc.results import Role
from prostate_qc.simulation.faults.look_alikes import LOOK_ALIKES
from prostate_qc.training.fingerprint import fingerprint


def readability_report(
    examiner: Examiner, exams: Path, patients: Collection[str], copies: int, work: Path
) -> str:
    """Run the trials on the exams in a folder, or resume them from `work`, and write the tables."""
    trials = [
        trial
        for scan in real_scans(exams, patients, examiner)
        for trial in trials_of(scan, examiner, copies, work)
    ]
    if not trials:
        whose = f" of {', '.join(patients)}" if patients else ""
        raise ProstateQCError(f"{exams} holds no exam{whose} with a T2 and a DWI of two or more b-values.")
    return report(trials)


def trials_of(scan: RealScan, examiner: Examiner, copies: int, work: Path) -> list[Trial]:
    """Run or resume the trials of one scan. Other models, limits or code start a log of their own."""
    planned = alterations(copies)
    name = fingerprint(scan.subject.t2, scan.subject.dwi, examiner.models.version, examiner.criteria.limits)
    path = work / f"readability-{name}.jsonl"
    return logged(path, len(planned), partial(_run, scan, examiner, planned), Trial)[: len(planned)]


def _run(scan: RealScan, examiner: Examiner, planned: Sequence[Alteration], done: int) -> Iterator[Trial]:
    return (scan.trial(alteration, examiner) for alteration in planned[done:])


def report(trials: Sequence[Trial]) -> str:
    """Write the tables in Markdown."""
    unaltered = _of(trials, Truth.UNALTERED)
    verdicts = ", ".join(f"`{each.recommendation}` ({each.first_reason})" for each in unaltered)
    patients = len({trial.patient for trial in trials})
    return "\n\n".join(
        [
            f"Patients: {patients}. Real scans: {len(unaltered)}. Copies: {len(trials) - len(unaltered)}. "
            f"Every fault is simulated. Unaltered, the exams get {verdicts}.",
            table(["Copies", "Outcome", "Count"], _headlines(trials)),
            "Verdict against severity, as accept / review / rescan / cannot assess. "
            "Sound severities are in italics, and ruined ones in bold.",
            table(["Series", "Fault", "Severity: verdicts", "Ruins named first"], _curves(trials)),
            table(
                ["Look-alike", "Verdicts", "Checks of readability that did not pass"], _look_alikes(trials)
            ),
        ]
    )


def _headlines(trials: Sequence[Trial]) -> list[list[str]]:
    # A scan's copies follow it. A series that is at fault there already is not blamed wrongly in them.
    already: dict[int, list[Role]] = {}
    unaltered = trials[0]
    for each in trials:
        unaltered = each if each.truth is Truth.UNALTERED else unaltered
        already[id(each)] = unaltered.at_fault

    def is_rightly_blamed(trial: Trial) -> bool:
        return trial.role in trial.at_fault and set(trial.at_fault) <= {trial.role, *already[id(trial)]}

    alarms: dict[str, Callable[[Trial], object]] = {
        "`rescan`": lambda trial: trial.recommendation is RESCAN,
        "`review`": lambda trial: trial.recommendation is REVIEW,
        "`cannot_assess`": lambda trial: trial.recommendation is CANNOT_ASSESS,
        "a check of readability fails": lambda trial: trial.failed,
        "none fails, but one is marginal": lambda trial: trial.marginal and not trial.failed,
        "one is not judged": lambda trial: trial.not_judged,
    }
    catches: dict[str, Callable[[Trial], object]] = {
        "`accept`": lambda trial: trial.recommendation is ACCEPT,
        "`rescan`": alarms["`rescan`"],
        "every check of readability passes": lambda trial: (
            not (trial.failed or trial.marginal or trial.not_judged or trial.recommendation is CANNOT_ASSESS)
        ),
        "the right series is at fault": is_rightly_blamed,
        "the right fault is named first": _is_rightly_named,
    }
    return [
        [truth.capitalize(), outcome, _share(_of(trials, truth), holds)]
        for truth in (Truth.RUINED, Truth.LOOK_ALIKE, Truth.SOUND, Truth.UNALTERED)
        for outcome, holds in (catches if truth is Truth.RUINED else alarms).items()
    ]


def _curves(trials: Sequence[Trial]) -> Iterator[list[str]]:
    for (role, name), fault in FAULTS.items():
        own = [trial for trial in trials if (trial.role, trial.name) == (role, name)]
        points = []
        for severity in fault.severities:
            here = [trial for trial in own if trial.severity == severity]
            mark = {Truth.SOUND: "*", Truth.RUINED: "**"}.get(here[0].truth, "")
            label = f"{mark}{severity:g} {fault.unit}{mark}: " if fault.unit else ""
            points.append(label + _verdicts(here))
        named = _share(_of(own, Truth.RUINED), _is_rightly_named)
        yield [role.upper(), name.replace("_", " "), "; ".join(points), named]


def _look_alikes(trials: Sequence[Trial]) -> Iterator[list[str]]:
    for name in LOOK_ALIKES:
        own = [trial for trial in _of(trials, Truth.LOOK_ALIKE) if trial.name == name]
        raised = Counter(
            code for trial in own for code in [*trial.failed, *trial.marginal, *trial.not_judged]
        )
        listed = ", ".join(f"`{code}` {count}" for code, count in raised.most_common())
        yield [name.replace("_", " "), _verdicts(own), listed or "none"]


def _is_rightly_named(trial: Trial) -> bool:
    return trial.first_reason == FAULTS[trial.role or Role.OTHER, trial.name].check


def _of(trials: Sequence[Trial], truth: Truth) -> list[Trial]:
    return [trial for trial in trials if trial.truth is truth]


def _verdicts(trials: Sequence[Trial]) -> str:
    counts = Counter(trial.recommendation for trial in trials)
    return "/".join(str(counts[verdict]) for verdict in (ACCEPT, REVIEW, RESCAN, CANNOT_ASSESS))


def _share(trials: Sequence[Trial], holds: Callable[[Trial], object]) -> str:
    count = sum(bool(holds(trial)) for trial in trials)
    return f"{count} of {len(trials)} ({100 * count / len(trials):.1f} %)"
