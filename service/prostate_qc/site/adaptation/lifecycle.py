"""From the readers' consensus to a prototype set or a refitted ensemble: build, activate, roll back."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sqlalchemy import Select, select
from sqlalchemy.orm import Session, joinedload

from prostate_qc.assess.ensemble import fit_ensemble
from prostate_qc.assess.prototypes import DISTORTION, SHOTS
from prostate_qc.errors import ProstateQCError
from prostate_qc.site.adaptation.review import review_ensemble
from prostate_qc.site.adaptation.sets import (
    Adaptation,
    Kind,
    SupportScan,
    active_ids,
    answering,
    with_support,
)
from prostate_qc.site.grading import labels
from prostate_qc.site.grading.consensus import Graded, graded
from prostate_qc.site.grading.names import patient_of
from prostate_qc.site.installed import Installed
from prostate_qc.site.tasks import Task, choose, named
from prostate_qc.store.access import audit
from prostate_qc.store.access.tokens import Caller
from prostate_qc.store.columns import now
from prostate_qc.store.tables import Assessment

LARGEST_ID = 2**31 - 1
MOST_SUPPORT_PER_CLASS = 100
ENSEMBLE_PATIENTS_PER_CLASS = 10  # two of each class in each of five folds


@dataclass(frozen=True)
class _Material:
    """Scans with their consensus, the latest graded first. `is_known` if the builder may know all of it."""

    task: Task
    scans: list[tuple[Assessment, str]]
    tied: int
    is_known: bool

    def require(self, found: dict[str, int], what: str, least: int, unit: str, left_out: str) -> None:
        """Refuse too few of a class. `left_out` is a sentence on the scans that could not be used."""
        if min(found.values()) >= least:
            return
        needs = f"{what} needs {least} labelled {unit} of each class"
        if not self.is_known:
            raise ProstateQCError(f"{needs}; there are too few.")
        have = " and ".join(f"{count} {name}" for name, count in found.items())
        one_class = " The labels are all of one class." * (any(found.values()) and not all(found.values()))
        tied = f" On {self.tied} more the readers are tied, which waits for adjudication." * bool(self.tied)
        raise ProstateQCError(f"{needs}; there are {have}.{one_class}{left_out}{tied}")


def build(
    session: Session,
    models: Installed,
    kind: Kind,
    task: str,
    *,
    scanner: str | None = None,
    pi_qual_version: str | None = None,
    assessment_ids: Sequence[str] = (),
    by: Caller,
) -> Adaptation:
    """Make an inactive adaptation from the grades of one scanner or of all, or of `assessment_ids`."""
    chosen, reader = _task(session, task, scanner, pi_qual_version), labels.only_of(by)
    scans = graded(session, chosen, scanner)
    if assessment_ids:
        own = [scan for scan in scans if reader is None or reader in scan.grades]
        scans = _only(session, own, assessment_ids, chosen)
    seen = select(Assessment).where(Assessment.id.in_([scan.assessment_id for scan in scans]))
    by_id = {each.id: each for each in session.scalars(seen.options(joinedload(Assessment.study)))}
    material = _Material(
        chosen,
        scans=[(by_id[scan.assessment_id], scan.label) for scan in scans if scan.label],
        tied=sum(scan.label is None for scan in scans),
        is_known=reader is None or all(reader in scan.grades for scan in scans),
    )
    row = Adaptation(
        kind=kind,
        task=chosen.name,
        scanner=scanner,
        better=chosen.better,
        worse=chosen.worse,
        model_version=models.model_version,
        created_by=by.name,
    )
    if kind is Kind.PROTOTYPES:
        row.support = _support(material, models)
    else:
        _refit(session, row, material, models)
    session.add(row)
    session.flush()
    _record(session, row, "built", by.name)
    return row


def _task(session: Session, name: str, scanner: str | None, pi_qual_version: str | None) -> Task:
    """The PI-QUAL version may go unsaid where labels exist in only one."""
    versions = named(labels.tasks(session), name)
    if not pi_qual_version:
        in_use = [task for task in versions if graded(session, task, scanner)] or versions[:1]
        if len(in_use) == 1:
            return in_use[0]
    return choose(versions, name, pi_qual_version)


def _only(session: Session, scans: list[Graded], assessment_ids: Sequence[str], task: Task) -> list[Graded]:
    wanted = select(Assessment.id, Assessment.scan_id).where(Assessment.id.in_(assessment_ids))
    scan_of, labelled = dict(session.execute(wanted).all()), {scan.scan_id for scan in scans}
    if unlabelled := [name for name in assessment_ids if scan_of.get(name) not in labelled]:
        raise ProstateQCError(f"The assessment {min(unlabelled)} has no {task.key} label in this scope.")
    return [scan for scan in scans if scan.scan_id in scan_of.values()]


def _support(material: _Material, models: Installed) -> list[SupportScan]:
    task = material.task
    kept = [(scan, label) for scan, label in material.scans if scan.support and scan.embedder_version]
    if stale := sum(scan.embedder_version != models.embedder_version for scan, _ in kept):
        raise ProstateQCError(
            f"{stale} labelled scans were embedded by another model. The inference worker is embedding them "
            "again; try again when it is done."
        )
    classes = {name: [scan for scan, label in kept if label == name] for name in task.classes}
    lost = len(material.scans) - len(kept)
    left_out = f" {lost} more labelled scans have no stored images or no gland." * bool(lost)
    found = {name: len(members) for name, members in classes.items()}
    material.require(found, f"A set for {task.title}", SHOTS, "scans", left_out)
    support = [
        SupportScan(assessment=scan, assessment_id=scan.id, label=name)
        for name, members in classes.items()
        for scan in members[:MOST_SUPPORT_PER_CLASS]
    ]
    return sorted(support, key=lambda scan: scan.assessment_id)


def _refit(session: Session, row: Adaptation, material: _Material, models: Installed) -> None:
    task = material.task
    if task.name != DISTORTION:
        raise ProstateQCError(f"The ensemble is refitted from labels of the task {DISTORTION}.")
    cases = [
        ((verdict.segmentation_factor, verdict.registration_factor_mm), label, patient_of(scan.study))
        for scan, label in material.scans
        if (verdict := scan.verdict)
        and verdict.model_version == models.model_version
        and verdict.rescan_probability is not None
    ]
    found = {name: len({patient for _, label, patient in cases if label == name}) for name in task.classes}
    lost = len(material.scans) - len(cases)
    left_out = f" {lost} more labelled scans have no factors from this model." * bool(lost)
    material.require(found, "A refit", ENSEMBLE_PATIENTS_PER_CLASS, "patients", left_out)
    factors, names, patients = zip(*cases, strict=True)
    severe = np.array(names) == task.worse
    active = answering(session, models, row.scanner).get((Kind.ENSEMBLE, DISTORTION))
    present = (active and active.ensemble) or models.criteria.ensemble
    row.ensemble = fit_ensemble(factors, severe, patients)
    row.cross_validation = review_ensemble(task.classes, np.array(factors), severe, patients, present)


def find(session: Session, adaptation_id: int) -> Adaptation | None:
    """Load one adaptation with its scans."""
    return session.scalar(with_support().where(Adaptation.id == adaptation_id))


def newest(session: Session) -> Select[Adaptation]:
    """Make the query for all adaptations: the active ones first, since they may be old."""
    return with_support().order_by(Adaptation.id.in_(active_ids(session)).desc(), Adaptation.id.desc())


def activate(session: Session, models: Installed, row: Adaptation, by: str) -> None:
    """Let it answer from the next exam on. Earlier assessments stay as they were."""
    if obstacle := row.why_silent(models):
        raise ProstateQCError(f"Adaptation {row.id} cannot be activated. {obstacle}")
    row.activated_at = now()
    _record(session, row, "activated", by)


def roll_back(session: Session, row: Adaptation, by: str) -> None:
    """Withdraw an active one, so that what answered before it answers again."""
    if row.id not in active_ids(session):
        raise ProstateQCError(f"Adaptation {row.id} is not active, so it cannot be rolled back.")
    row.activated_at = None
    _record(session, row, "rolled_back", by)


def discard(session: Session, row: Adaptation, by: str) -> None:
    """Delete one that is not active."""
    if row.id in active_ids(session):
        raise ProstateQCError(f"Adaptation {row.id} is active. Roll it back first.")
    _record(session, row, "discarded", by)
    session.delete(row)
    session.flush()
    labels.release_images(session)


def _record(session: Session, row: Adaptation, action: str, by: str) -> None:
    audit.record(
        session, by, action, detail=f"{row.kind} {row.id}: {row.task}, {row.scanner or 'whole site'}"
    )
