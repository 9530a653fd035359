"""The service against the consensus of a scanner's readers, for one task."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np
from pydantic import Field
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from prostate_qc.assess.exam import gravity
from prostate_qc.assess.policy import ACCEPT, RESCAN
from prostate_qc.assess.prototypes import DISTORTION
from prostate_qc.results import Recommendation, Role, Value
from prostate_qc.site.commissioning import judged
from prostate_qc.site.commissioning.judged import Judged, Scope
from prostate_qc.site.commissioning.limit_table import LimitTable, limit_tables
from prostate_qc.site.commissioning.protocol import sheets_of
from prostate_qc.site.commissioning.statistics import Accuracy, Roc, Share, Truth, kappa, roc
from prostate_qc.site.grading.consensus import Grade, Graded, graded
from prostate_qc.site.grading.names import ScanName, patient_of
from prostate_qc.site.tasks import Task
from prostate_qc.store.tables import Scan

MOST_SCANS = 500  # five times what a firm answer needs of each class


class Opinion(Value):
    """How well one way of calling a scan worse agrees with the readers, on the scans that it answered."""

    code: str
    text: str
    accuracy: Accuracy
    roc: Roc | None


class Agreement(Value):
    between: tuple[str, str | None] = Field(description="Two readers; null stands for the service's `rescan`")
    agreed: Share
    kappa: float | None
    weighted_kappa: float | None = Field(None, description="On the PI-QUAL scores, with linear weights")


class Disagreement(Value):
    assessment_id: str
    scan: ScanName
    label: str
    grades: dict[str, Grade]
    recommendation: Recommendation
    reason: str
    has_pictures: bool


class StillNeeded(Value):
    """Further scans until sensitivity and specificity are each known to ±10 points."""

    worse: int
    better: int
    scans: int | None = Field(description="In all, at the present mix; null until both classes have occurred")


class AgainstReaders(Value):
    task: Task
    scans: int = Field(description="With a consensus, and judged by the present model")
    patients: int
    tied: int = Field(description="Left out until they are adjudicated")
    of_other_models: int = Field(description="Left out, since an earlier model judged them")
    software_versions: dict[str, int] = Field(description="How many of the scans each one made")
    confusion: dict[str, dict[Recommendation, int]] = Field(description="By the readers' class")
    opinions: list[Opinion] = Field(description="`rescan` and `not_accepted` are the recommendation's")
    limits: list[LimitTable]
    agreements: list[Agreement]
    disagreements: list[Disagreement] = Field(
        description="Worse but accepted; then better but to be rescanned"
    )
    still_needed: StillNeeded


def against_readers(session: Session, scope: Scope, task: Task) -> AgainstReaders | None:
    """Compare the latest graded scans with their grades. None if there are none."""
    grades = graded(session, task, scope.scanner)[:MOST_SCANS]
    verdicts = judged.load(session, [each.scan_id for each in grades], scope.limits)
    both = [(each, verdicts[each.scan_id]) for each in grades if each.scan_id in verdicts]
    if not (both := [(each, scan) for each, scan in both if scope.includes(scan.assessment.scan)]):
        return None
    current = [(each, scan) for each, scan in both if scan.is_of(scope.model_version)]
    agreed = [(each, scan) for each, scan in current if each.label]
    scans = [scan for _, scan in agreed]
    worse = np.array([each.label == task.worse for each, _ in agreed], bool)
    cells = Counter((each.label, scan.recommendation) for each, scan in agreed)
    opinions = list(_opinions(session, task, scans, worse))
    return AgainstReaders(
        task=task,
        scans=len(scans),
        patients=len({patient_of(scan.assessment.study) for scan in scans}),
        tied=len(current) - len(agreed),
        of_other_models=len(both) - len(current),
        software_versions=Counter(scan.assessment.scan.software_version for scan in scans),
        confusion={name: {each: cells[name, each] for each in Recommendation} for name in task.classes},
        opinions=opinions,
        limits=limit_tables(scans, worse, scope.limits),
        agreements=[*_between_readers(task, [each for each, _ in both]), *_with_readers(task, current)],
        disagreements=[
            _disagreement(each, scan)
            for wrong in [(task.worse, ACCEPT), (task.better, RESCAN)]
            for each, scan in agreed
            if (each.label, scan.recommendation) == wrong
        ],
        still_needed=_still_needed([opinion.accuracy for opinion in opinions[:2]], worse),
    )


def _opinions(session: Session, task: Task, scans: Sequence[Judged], worse: Truth) -> Iterator[Opinion]:
    """The ensemble, the prototypes and the worksheet count as they answered when each scan came."""

    def opinion(code: str, text: str, scores: Sequence[float | None], above: float) -> Opinion:
        values = np.array(scores, float)
        values, truth = values[np.isfinite(values)], worse[np.isfinite(values)]
        return Opinion(
            code=code, text=text, accuracy=Accuracy.of(truth, values > above), roc=roc(truth, values)
        )

    levels = [gravity(scan.recommendation) for scan in scans]
    yield opinion("rescan", "Recommendation: rescan", levels, gravity(RESCAN) - 1)
    yield opinion("not_accepted", "Recommendation: anything but accept", levels, gravity(ACCEPT))
    yield opinion("ensemble", "AutoIQ's ensemble", [scan.verdict.rescan_probability for scan in scans], 0.5)
    yield opinion("prototypes", "Prototypes", [_resemblance(task, scan) for scan in scans], 0.5)
    scores = _automatic_scores(session, scans)
    yield opinion("pi_qual", "Automatic PI-QUAL v2 score of 1", [score and -score for score in scores], -2)


def _automatic_scores(session: Session, scans: Sequence[Judged]) -> list[int | None]:
    """An exam's score is of the DWI that will be read, so it is not set against one that was repeated."""
    studies = {scan.assessment.study_id for scan in scans}
    dwis = select(Scan.study_id).filter_by(role=Role.DWI, retired=False).where(Scan.study_id.in_(studies))
    sheets = sheets_of(session, session.scalars(dwis.group_by(Scan.study_id).having(func.count() > 1)).all())
    return [
        None
        if row.study_id in sheets and sheets[row.study_id].deciding_assessment_id != row.id
        else row.study.pi_qual
        for row in (scan.assessment for scan in scans)
    ]


def _resemblance(task: Task, scan: Judged) -> float | None:
    """Give the answer of a set for this very task, or else of that for distortion."""
    answer = scan.verdict.prototypes.get(task.name)
    if answer is None or task.worse not in answer.distances:
        answer = scan.verdict.prototypes.get(DISTORTION)
    return answer.probability if answer else None


def _between_readers(task: Task, scans: Sequence[Graded]) -> Iterator[Agreement]:
    for pair in sorted({pair for scan in scans for pair in combinations(sorted(scan.grades), 2)}):
        shared = [[scan.grades[name] for name in pair] for scan in scans if set(pair) <= scan.grades.keys()]
        scored = [(first.score, second.score) for first, second in shared if first.score and second.score]
        yield Agreement(
            between=pair,
            agreed=Share.true_of([first.label == second.label for first, second in shared]),
            kappa=kappa([first.label for first, _ in shared], [second.label for _, second in shared]),
            weighted_kappa=kappa(
                [one for one, _ in scored], [other for _, other in scored], list(task.scores)
            ),
        )


def _with_readers(task: Task, scans: Sequence[tuple[Graded, Judged]]) -> Iterator[Agreement]:
    for reader in sorted({name for each, _ in scans for name in each.grades}):
        own = [(each.grades[reader], scan) for each, scan in scans if reader in each.grades]
        theirs = [grade.label == task.worse for grade, _ in own]
        ours = [scan.recommendation is RESCAN for _, scan in own]
        yield Agreement(
            between=(reader, None), agreed=Share.true_of(np.equal(theirs, ours)), kappa=kappa(theirs, ours)
        )


def _disagreement(grades: Graded, scan: Judged) -> Disagreement:
    row = scan.assessment
    return Disagreement(
        assessment_id=row.id,
        scan=ScanName.of(row.scan, row.study),
        label=grades.label,
        grades=dict(sorted(grades.grades.items())),
        recommendation=scan.recommendation,
        reason=scan.reason,
        has_pictures=row.has_pixels and bool(scan.verdict.checks),
    )


def _still_needed(accuracies: Sequence[Accuracy], worse: Truth) -> StillNeeded:
    more_worse = max(each.sensitivity.more_for_firm() for each in accuracies)
    more_better = max(each.specificity.more_for_firm() for each in accuracies)
    if worse.all() or not worse.any():
        return StillNeeded(worse=more_worse, better=more_better, scans=None)
    in_all = len(worse) * max(more_worse / worse.sum(), more_better / (~worse).sum())
    return StillNeeded(worse=more_worse, better=more_better, scans=math.ceil(in_all))
