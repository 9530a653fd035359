"""Grades from a spreadsheet. Every row is checked before any is stored."""

from collections.abc import Sequence
from dataclasses import dataclass
from unicodedata import normalize

from pydantic import Field
from sqlalchemy import select
from sqlalchemy.orm import Session, contains_eager, defer

from prostate_qc.errors import ProstateQCError
from prostate_qc.results import AttemptState, Value
from prostate_qc.site.grading import labels
from prostate_qc.site.grading.labels import Label, of_task
from prostate_qc.site.installed import installed
from prostate_qc.site.tasks import Task, choose, in_words
from prostate_qc.spreadsheets.reading import Row
from prostate_qc.store.access.tokens import LONGEST_NAME, Caller, Token
from prostate_qc.store.database import Store
from prostate_qc.store.tables import Assessment, Study

COLUMNS = ("label",)
MAX_ROWS = 2000
NAMED_ROWS = 10
IDENTIFIERS = {
    "assessment_id": Assessment.id,
    "accession_number": Study.accession_number,
    "study_instance_uid": Study.study_uid,
    "patient_id": Study.patient_id,
}


class Imported(Value):
    labels: int = Field(description="How many grades the file holds")
    added: int
    replaced: int
    unchanged: int
    readers: list[str]
    replacements: list[str] = Field(description="A sentence for each grade that was replaced")
    summary: str = Field(description="All of this in words")


@dataclass(frozen=True)
class _Entry:
    row: Row
    assessment: Assessment
    task: Task
    reader: str
    answer: str

    @property
    def key(self) -> tuple[int | None, str, str, str]:
        """Give the primary key of its `Label`."""
        return self.assessment.scan_id, self.task.name, of_task(self.task)["version"], self.reader


def import_labels(
    store: Store, rows: Sequence[Row], *, task: str | None, pi_qual_version: str | None, by: Caller
) -> Imported:
    """Store every row's grade, or none. `task`, `pi_qual_version` and `by` stand in for empty cells."""
    if len(rows) > MAX_ROWS:
        raise ProstateQCError(f"{rows[0].source.name} has more than the limit of {MAX_ROWS} rows. Split it.")
    entries: dict[object, _Entry] = {}
    faults = []
    with store.read() as session:
        tasks = labels.tasks(session)
        known = [*session.scalars(select(Label.reader).union(select(Token.name))), by.name]
        readers = {name.casefold(): name for name in known} | {name: name for name in known}
        names_readers = any(row.cells.get("reader") for row in rows)
        for row in rows:
            try:
                if names_readers:
                    row.text("reader")  # as where a name is written once, in merged cells
                chosen, answer = _answer(row, tasks, task, pi_qual_version)
                entry = _Entry(row, _scan(session, row), chosen, _reader(row, readers, by), answer)
                if (first := entries.setdefault(entry.key, entry)).answer != answer:
                    raise row.error(
                        f"{first.row.place} gives this scan another label. "
                        "If the two are of different readers, name them in a 'reader' column."
                    )
            except ProstateQCError as error:
                faults.append(str(error))
    if faults:
        raise ProstateQCError(" ".join(["Nothing was imported.", *_first_of(faults, "rows have faults")]))
    with store.write() as session:
        return _store(store, session, list(entries.values()), by.name)


def _store(store: Store, session: Session, entries: list[_Entry], by: str) -> Imported:
    models, replacements, added = installed(store), {}, 0
    for entry in sorted(entries, key=lambda entry: entry.assessment.study_id):  # the order of the locks
        if (assessment := session.get(Assessment, entry.assessment.id)) is None:
            raise ProstateQCError(
                f"Nothing was imported: the scan of {entry.row.place} has just been erased."
            )
        before = session.get(Label, entry.key)
        if before is None:
            added += 1
        elif entry.answer in (before.answer, before.label):
            continue
        else:
            change = f"{entry.reader}'s {in_words(before.answer)} became {in_words(entry.answer)}"
            replacements[entry.row.sheet, entry.row.line] = f"In {entry.row.place}, {change}."
        labels.put(session, models, assessment, entry.task, entry.answer, reader=entry.reader, by=by)
    readers, replaced = sorted({entry.reader for entry in entries}), len(replacements)
    unchanged, sentences = len(entries) - added - replaced, [text for _, text in sorted(replacements.items())]
    counted = f"Grades of {', '.join(readers)}: {added} added, {replaced} replaced, {unchanged} unchanged."
    return Imported(
        labels=len(entries),
        added=added,
        replaced=replaced,
        unchanged=unchanged,
        readers=readers,
        replacements=sentences,
        summary=" ".join([counted, *_first_of(sentences, "were replaced")]),
    )


def _first_of(sentences: list[str], what: str) -> list[str]:
    more = len(sentences) - NAMED_ROWS
    return sentences[:NAMED_ROWS] + [f"{more} more {what}."] * (more > 0)


def _answer(row: Row, tasks: list[Task], task: str | None, pi_qual_version: str | None) -> tuple[Task, str]:
    """Read the task, and the score or else the class."""
    name, answer = row.optional("task") or task, row.text("label")
    version = row.optional("pi_qual_version") or pi_qual_version
    if not name:
        raise row.error("no task is named. Add a 'task' column, or name one for the whole file.")
    try:
        chosen = choose(tasks, name, version)
        return chosen, str(chosen.score_of(answer) or chosen.class_of(answer))
    except ProstateQCError as error:
        raise row.error(str(error)) from error


def _reader(row: Row, readers: dict[str, str], by: Caller) -> str:
    """Name the row's reader as the service already spells that name, if it does."""
    if (written := row.optional("reader")) is None:
        return by.name
    name = normalize("NFC", " ".join(written.split()))
    if len(name) > LONGEST_NAME or not name.isprintable():
        raise row.error(f"a reader's name has at most {LONGEST_NAME} printable characters.")
    name = readers.get(name) or readers.setdefault(name.casefold(), name)
    if labels.only_of(by) not in (None, name):
        raise row.error(f"the reader is not you ({by.name}). Only an administrator imports others' grades.")
    return name


def _scan(session: Session, row: Row) -> Assessment:
    """Find the one assessed scan that agrees with every identifier in the row."""
    given = {name: value for name in IDENTIFIERS if (value := row.optional(name))}
    if not given:
        raise row.error(f"no scan is named. Fill in one of the columns {', '.join(IDENTIFIERS)}.")
    if not all(value.isprintable() for value in given.values()):
        raise row.error("an identifier holds a character that cannot be printed.")
    query = select(Assessment).join(Assessment.study).join(Assessment.scan)
    query = query.where(*(IDENTIFIERS[name] == value for name, value in given.items()))
    found = session.scalars(query.options(contains_eager(Assessment.scan), defer(Assessment.verdict)))
    series_uid = row.optional("dwi_series_uid")
    number = row.number("series_number") if row.optional("series_number") else None
    scans = [
        each
        for each in found
        if each.state is AttemptState.ASSESSED
        and ("assessment_id" in given or not each.superseded_at)
        and series_uid in (None, each.dwi_series_uid, each.scan.series_uid)
        and number in (None, each.scan.series_number)
    ]
    if not scans:
        named = " and ".join(f"{name} '{value}'" for name, value in given.items())
        hint = " Has the spreadsheet dropped leading zeros?" * any(map(str.isdigit, given.values()))
        raise row.error(f"no assessed scan matches {named}, with the series if one is given.{hint}")
    if len(scans) > 1:
        raise row.error(f"{len(scans)} scans match. Add accession_number, series_number or assessment_id.")
    return scans[0]
