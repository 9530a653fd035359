"""A stored study's plan, and the ids of the assessments that it calls for."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple, Self

from sqlalchemy import Select, select

from prostate_qc.dicom.header import Header, digest
from prostate_qc.plan.attempts import Plan, plan_study
from prostate_qc.plan.scans import T2, Attempt
from prostate_qc.results import AttemptState, Recommendation
from prostate_qc.store.database import Store
from prostate_qc.store.tables import Instance, Study, T2Assessment


class Basis(NamedTuple):
    """All that a study's plan depends on. `received` grows with any change to its objects."""

    received: int
    has_pixels: bool
    pulled: bool
    anyway: bool
    cut_short: tuple[str, ...]

    @classmethod
    def of(cls, study: Study) -> "Basis":
        return cls(study.received, study.has_pixels, study.pulled, study.anyway, tuple(study.cut_short))


@dataclass(frozen=True)
class Planned:
    """A study's plan as of its `basis`. `without_pixels` holds the series past retention."""

    study_key: str
    plan: Plan
    basis: Basis
    last_instance: int
    last_series_uid: str
    series_received_at: dict[str, datetime]
    without_pixels: frozenset[str]

    def assessment_id(self, scan: T2 | Attempt) -> str:
        return digest(self.study_key, scan.key, scan.fingerprint)

    def attempt(self, assessment_id: str) -> Attempt | None:
        return next((one for one in self.plan.attempts if self.assessment_id(one) == assessment_id), None)

    def t2(self, assessment_id: str) -> T2 | None:
        return next((one for one in self.plan.t2s if self.assessment_id(one) == assessment_id), None)

    def paired_by(self, rows: Mapping[str, T2Assessment]) -> Self:
        """Pair the attempts by the verdicts on the T2s. One that could not be judged is the last choice."""
        verdicts = {
            t2.series_uid: (row.verdict and row.verdict.recommendation) or Recommendation.CANNOT_ASSESS
            for t2 in self.plan.t2s
            if (row := rows.get(self.assessment_id(t2)))
            and row.state in (AttemptState.ASSESSED, AttemptState.FAILED)
        }
        return replace(self, plan=self.plan.with_verdicts(verdicts))


def planned(store: Store, study_id: int) -> Planned | None:
    """Plan a study. None if it has no objects: it was erased, moved, or ignored and is past retention."""
    with store.read() as session:
        study = session.get(Study, study_id)
    if study is None:
        return None
    return _planned(store, study_id, study.key, Basis.of(study))


def paired(store: Store, study_id: int) -> Planned | None:
    """Plan a study, with its attempts paired by what is known of its T2s now."""
    if (current := planned(store, study_id)) is None:
        return None
    with store.read() as session:
        rows = session.scalars(select(T2Assessment).filter_by(study_id=study_id))
        return current.paired_by({row.id: row for row in rows})


def instances(study_id: int) -> Select[int, str, datetime, bool]:
    columns = (Instance.id, Instance.header, Instance.received_at, Instance.has_pixels)
    return select(*columns).filter_by(study_id=study_id, moved=False).order_by(Instance.id)


@lru_cache(maxsize=4)
def _planned(store: Store, study_id: int, key: str, basis: Basis) -> Planned | None:
    with store.read() as session:
        rows = session.execute(instances(study_id)).all()
    if not rows:
        return None
    headers = [Header.model_validate_json(row.header) for row in rows]
    as_sent = [] if basis.pulled else [header.scanner for header in headers]
    plan = plan_study(
        headers, store.settings.rules, assess_anyway=basis.anyway, cut_short=basis.cut_short, scanners=as_sent
    )
    uids = [header.series_instance_uid for header in headers]
    times = {uid: row.received_at for uid, row in zip(uids, rows, strict=True)}
    gone = frozenset(uid for uid, row in zip(uids, rows, strict=True) if not row.has_pixels)
    return Planned(key, plan, basis, rows[-1].id, uids[-1], times, gone)
