"""Fetching exams one after another, and saying what became of each."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date, datetime
from enum import StrEnum
from typing import NamedTuple

from sqlalchemy import select

from prostate_qc.dicom.anatomy import names_pelvis
from prostate_qc.errors import ProstateQCError
from prostate_qc.pipeline.pull.archive import Archive, NotMoved
from prostate_qc.pipeline.pull.choice import is_prostate_exam, is_worth_a_look, series_to_move
from prostate_qc.pipeline.pull.pace import wait_for_turn
from prostate_qc.pipeline.pull.search import ListedSeries, ListedStudy, Search
from prostate_qc.store import pulls
from prostate_qc.store.access import audit, senders
from prostate_qc.store.columns import now
from prostate_qc.store.database import Store
from prostate_qc.store.tables import Study

FUTILE_EXAMS = 5  # in a row of which nothing came: then the fault lies in the set-up, not in the exams


class Fate(StrEnum):
    """What became of an exam."""

    MOVED = "moved"
    WOULD_MOVE = "would be moved"
    ALREADY_HERE = "already here"
    PASSED_OVER = "passed over"
    INCOMPLETE = "incomplete in PACS"
    NOT_FOUND = "not found"
    FAILED = "failed"


MISSED = (Fate.INCOMPLETE, Fate.NOT_FOUND, Fate.FAILED)


class Outcome(NamedTuple):
    """One line of a pull's account."""

    fate: Fate
    accession_number: str = ""
    study_date: str = ""
    study_instance_uid: str = ""
    reason: str = ""


@dataclass(frozen=True)
class Wishes:
    """How to pull; `prostate-qc pull --help` explains each."""

    destination: str
    description: str | None
    send_reports: bool
    dry_run: bool
    pause_s: float
    ahead: int
    keep_free_mb: int


class Fetcher:
    """Has exams moved from one archive to the service that owns `store`."""

    def __init__(self, store: Store, archive: Archive, wishes: Wishes) -> None:
        self._store, self._archive, self._wishes = store, archive, wishes
        self._search = Search(archive)
        self._rules = [rule for scanner in store.settings.scanners.values() for rule in scanner.rules]
        self._futile = 0

    def studies_between(self, first: date, last: date) -> list[ListedStudy]:
        """List the studies of these days that may be prostate exams."""
        found = {study.uid: study for study in self._search.by_date(first, last)}
        return [study for study in found.values() if is_worth_a_look(study, self._wishes.description)]

    def by_date(self, studies: Iterable[ListedStudy]) -> Iterator[Outcome]:
        """Fetch the prostate exams among the studies that `studies_between` gave."""
        for day in sorted(self._search.gaps):
            reason = (
                "PACS capped its answer, so exams of this day may be missing. Pull them by accession number."
            )
            yield Outcome(Fate.FAILED, study_date=day.isoformat(), reason=reason)
        for study in studies:
            yield from self._exam(study, is_chosen=bool(self._wishes.description))

    def by_accession(self, numbers: Iterable[str]) -> Iterator[Outcome]:
        """Fetch the exams of these orders, whatever they are called."""
        for number in numbers:
            if not (studies := self._search.by_accession(number)):
                hint = " A spreadsheet may have dropped leading zeros." * (
                    number.isdecimal() and number[0] != "0"
                )
                yield Outcome(Fate.NOT_FOUND, number, reason=f"PACS has no study with this number.{hint}")
            for study in studies:
                yield from self._exam(study, is_chosen=True)

    def _exam(self, study: ListedStudy, *, is_chosen: bool) -> Iterator[Outcome]:
        if ending := self._fetch(study, is_chosen=is_chosen):
            yield Outcome(ending[0], study.accession_number, study.day, study.uid, ending[1])
        if self._futile >= FUTILE_EXAMS:
            raise ProstateQCError(f"Nothing came of {FUTILE_EXAMS} exams in a row.")

    def _fetch(self, study: ListedStudy, *, is_chosen: bool) -> tuple[Fate, str] | None:
        """Give the study's fate with the reason, or None if it is no pelvic exam at all."""
        with self._store.read() as session:
            here = session.execute(
                select(Study.pulled, Study.has_pixels).filter_by(study_uid=study.uid)
            ).first()
            earlier = session.get(pulls.Pull, study.uid) if here else None
        if here and (not here.pulled or (earlier and earlier.done)):
            return Fate.ALREADY_HERE, ""
        listed, is_all = self._search.series_of(study)
        if not (is_chosen or is_prostate_exam(study, listed)):
            reason = (
                f"Nothing in '{study.description}' names the prostate. Choose such exams by --description."
            )
            return (Fate.PASSED_OVER, reason) if names_pelvis(study.description) else None
        # Where PACS does not list every series, the whole study has to come.
        wanted: list[ListedSeries | None] = [*series_to_move(listed, self._rules)] if is_all else [None]
        if not wanted:
            return Fate.INCOMPLETE, "PACS lists no T2 or no diffusion series for it."
        if self._wishes.dry_run:
            return Fate.WOULD_MOVE, "; ".join(map(_name, wanted))
        problems = self._move(study, wanted, earlier.moved if earlier and here and here.has_pixels else [])
        return (Fate.FAILED, " ".join(problems)) if problems else (Fate.MOVED, "")

    def _move(self, study: ListedStudy, wanted: list[ListedSeries | None], moved: list[str]) -> list[str]:
        wishes, problems, began_at = self._wishes, [], now()
        for series in wanted:
            if (uid := series.uid if series else "") not in moved:
                wait_for_turn(self._store, study.uid, ahead=wishes.ahead, keep_free_mb=wishes.keep_free_mb)
                self._note(study, moved, done=False)
                try:
                    self._archive.move(study.uid, uid, wishes.destination)
                    moved = [*moved, uid]
                except NotMoved as error:
                    problems.append(f"{_name(series)}: {error}.")
        with self._store.read() as session:
            has_come = session.scalar(select(Study.id).filter_by(study_uid=study.uid).limit(1)) is not None
        self._futile = 0 if has_come else self._futile + 1
        self._note(study, moved if has_come else [], done=has_come and not problems)
        time.sleep(wishes.pause_s)
        return problems if has_come else [*problems[:1], self._why_nothing_came(began_at)]

    def _note(self, study: ListedStudy, moved: list[str], *, done: bool) -> None:
        title, wanted = self._archive.peer.called_ae, self._wishes.send_reports
        with self._store.write() as session:
            pulls.note_request(session, study.uid, title, moved, reports_wanted=wanted, done=done)
            if done:
                audit.record(session, "command line", "pulled", study_uid=study.uid, detail=f"from {title}")

    def _why_nothing_came(self, since: datetime) -> str:
        with self._store.read() as session:
            refusals = senders.refusals(session, since)
        if refusals:
            sender = f"{refusals[0].calling_ae}@{refusals[0].host}"
            step = " Admit it on the administration page." * (refusals[0].code == senders.NOT_LISTED)
            return f"The service refused {sender}: {refusals[0].reason}{step}"
        destination, port = self._wishes.destination, self._store.settings.dicom_port
        return f"Nothing arrived. Check that PACS knows {destination} by our address, and port {port}."


def _name(series: ListedSeries | None) -> str:
    return f"Series {series.number} {series.description}".strip() if series else "The whole study"
