"""Shadow mode: the one door that every answer about a verdict passes.

A scanner in shadow mode has its verdicts recorded but withheld, so that readers can judge unprompted. No page
shows them to anyone; an administrator gets them over REST and in the trends. What may pass is listed, so a
field that is added later is hidden until someone decides otherwise.
"""

from dataclasses import dataclass
from typing import Self, TypeVar

from sqlalchemy import ColumnElement, exists, true
from sqlalchemy.orm import InstrumentedAttribute, Session

from prostate_qc.results import AssessmentDocument, Note, ScanFacts, StudyDocument, T2Document
from prostate_qc.store import scanners
from prostate_qc.store.access.tokens import Access, Caller
from prostate_qc.store.tables import Study, Visit

WITHHELD = Note(code="shadow_mode", text="This scanner is in shadow mode: results are recorded, not shown.")

_OF_A_STUDY = {
    *("study_instance_uid", "patient_id", "patient_name", "accession_number", "conflicts"),
    *("scanner", "scanners", "state", "revision", "acquired_at", "last_received_at", "series"),
}
_OF_A_SCAN = {
    *ScanFacts.model_fields,
    *("id", "state", "series_uid", "series_number", "makeshift"),
    *(
        "t2_series_uid",
        "dwi_series_uid",
        "dwi_series_number",
        "protocol",
        "purpose",
        "readout",
        "field_strength_t",
    ),
}

Scan = TypeVar("Scan", T2Document, AssessmentDocument)


@dataclass(frozen=True)
class Sight:
    """What one caller may know. A study with a scan from any `hidden` scanner is hidden as a whole."""

    hidden: frozenset[str]

    @classmethod
    def of(cls, session: Session, caller: Caller) -> Self:
        """Find what a caller may know of single exams."""
        sees_all = caller.role is Access.ADMINISTRATOR and not caller.in_browser
        return cls(frozenset()) if sees_all else cls.of_anyone(session)

    @classmethod
    def of_totals(cls, session: Session, caller: Caller) -> Self:
        """Find what a caller may know of counts and reports, which an administrator sees on pages too."""
        return cls(frozenset()) if caller.role is Access.ADMINISTRATOR else cls.of_anyone(session)

    @classmethod
    def of_anyone(cls, session: Session) -> Self:
        """Find what may be shown on a board, or sent to PACS."""
        return cls(frozenset(scanners.in_shadow(session)))

    def sees(self, study: Study) -> bool:
        """Tell whether the study's verdicts, and all that follows from them, may be known."""
        return self.hidden.isdisjoint([study.scanner, *study.scanners])

    @property
    def seen(self) -> ColumnElement[bool]:
        """The condition on `Study` for any query that filters, orders or counts by what was found."""
        return self.seen_by(Study.id)

    def seen_by(self, study_id: InstrumentedAttribute[int]) -> ColumnElement[bool]:
        """Make the same condition for a query on another table, by its column that names the study."""
        if not self.hidden:
            return true()
        on_hidden = exists().where(Visit.study_id == study_id, Visit.scanner.in_(self.hidden))
        return ~on_hidden.correlate_except(Visit)

    def document(self, row: Study) -> StudyDocument:
        """Give the study's document, less its verdicts if they are hidden."""
        study = row.document()
        if self.sees(row):
            return study
        return StudyDocument(
            **{name: getattr(study, name) for name in _OF_A_STUDY},
            recommendation=None,
            reasons=study.reasons if study.recommendation is None else [WITHHELD],
            t2_checks=[_blinded(each) for each in study.t2_checks],
            assessments=[_blinded(each, has_one_t2=len(study.t2_checks) < 2) for each in study.assessments],
        )

    def json(self, row: Study) -> str:
        """Give `document` as JSON, without parsing it where nothing is hidden."""
        return row.json() if self.sees(row) else self.document(row).model_dump_json()

    def scan(self, study: Study, document: Scan) -> Scan:
        """Give the document of one of the study's scans, less its verdict if that is hidden."""
        if self.sees(study):
            return document
        return _blinded(document, has_one_t2=len(study.document().t2_checks) < 2)


def _blinded(document: Scan, *, has_one_t2: bool = True) -> Scan:
    """Of several T2s, a DWI is paired with the best, so naming that one would betray their verdicts."""
    known = {name: value for name, value in document if name in _OF_A_SCAN}
    return type(document)(**known | ({} if has_one_t2 else {"t2_series_uid": None}), reasons=[WITHHELD])
