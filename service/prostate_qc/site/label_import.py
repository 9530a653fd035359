"""Labels from a reader's spreadsheet. Every row is checked before any is stored."""

from collections.abc import Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session, undefer

from prostate_qc.errors import ProstateQCError
from prostate_qc.results import AttemptState
from prostate_qc.site import labels
from prostate_qc.site.prototype_sets import installed
from prostate_qc.site.tasks import Task, choose
from prostate_qc.spreadsheets.reading import Row
from prostate_qc.store.database import Store
from prostate_qc.store.tables import Assessment, Study

COLUMNS = ("label",)
MAX_ROWS = 2000
NAMED_FAULTS = 10
IDENTIFIERS = {
    "assessment_id": Assessment.id,
    "accession_number": Study.accession_number,
    "study_instance_uid": Study.study_uid,
    "patient_id": Study.patient_id,
}


def import_labels(
    store: Store, rows: Sequence[Row], *, task: str | None, pi_qual_version: str | None, by: str
) -> int:
    """Returns how many labels were stored. `task` and `pi_qual_version` stand in for empty cells."""
    if len(rows) > MAX_ROWS:
        raise ProstateQCError(f"{rows[0].source.name} has more than the limit of {MAX_ROWS} rows. Split it.")
    answers: dict[tuple[str, str], tuple[Task, str, int]] = {}
    faults = []
    with store.read() as session:
        tasks = labels.tasks(session)
        for row in rows:
            try:
                scan = _scan(session, row)
                chosen, label = _answer(row, tasks, task, pi_qual_version)
                _, first, line = answers.setdefault((scan.id, chosen.name), (chosen, label, row.line))
                if first != label:
                    raise row.error(f"line {line} gives this scan another label.")
            except ProstateQCError as error:
                faults.append(str(error))
    if faults:
        more = [f"{len(faults) - NAMED_FAULTS} more rows have faults."] if len(faults) > NAMED_FAULTS else []
        raise ProstateQCError(" ".join(["Nothing was imported.", *faults[:NAMED_FAULTS], *more]))
    models = installed(store)
    with store.write() as session:
        for (assessment_id, _), (chosen, label, line) in sorted(answers.items()):
            if (assessment := session.get(Assessment, assessment_id)) is None:
                raise ProstateQCError(f"Nothing was imported: the scan of line {line} has just been erased.")
            labels.put(session, models, assessment, chosen, label, by)
    return len(answers)


def _answer(row: Row, tasks: list[Task], task: str | None, pi_qual_version: str | None) -> tuple[Task, str]:
    name, answer = row.optional("task") or task, row.text("label")
    version = row.optional("pi_qual_version") or pi_qual_version
    if not name:
        raise row.error("no task is named. Add a 'task' column, or name one for the whole file.")
    try:
        chosen = choose(tasks, name, version)
        return chosen, chosen.class_of(answer)
    except ProstateQCError as error:
        raise row.error(str(error)) from error


def _scan(session: Session, row: Row) -> Assessment:
    """The one assessed attempt that agrees with every identifier in the row."""
    given = {name: value for name in IDENTIFIERS if (value := row.optional(name))}
    if not given:
        raise row.error(f"no scan is named. Fill in one of the columns {', '.join(IDENTIFIERS)}.")
    query = select(Assessment).join(Study).filter(Assessment.state == AttemptState.ASSESSED)
    query = query.where(*(IDENTIFIERS[name] == value for name, value in given.items()))
    if "assessment_id" not in given:
        query = query.where(Assessment.superseded_at.is_(None))
    if series_uid := row.optional("dwi_series_uid"):
        query = query.where(Assessment.dwi_series_uid == series_uid)
    scans = session.scalars(query.options(undefer(Assessment.document))).all()
    if row.optional("series_number"):
        number = row.number("series_number")
        scans = [scan for scan in scans if scan.document and scan.document.dwi_series_number == number]
    if not scans:
        named = " and ".join(f"{name} '{value}'" for name, value in given.items())
        raise row.error(f"no assessed scan matches {named}, with the series if one is given.")
    if len(scans) > 1:
        raise row.error(f"{len(scans)} scans match. Add accession_number, series_number or assessment_id.")
    return scans[0]
