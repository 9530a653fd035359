"""One recommendation for the exam, from the verdicts on its scans."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from prostate_qc.assess.advice import USE_EARLIER, forewarnings, is_at_fault
from prostate_qc.assess.comparison import Scan, best, compare
from prostate_qc.assess.policy import ACCEPT, CANNOT_ASSESS, RESCAN, REVIEW, is_fit
from prostate_qc.results import (
    AssessmentDocument,
    AttemptState,
    Note,
    Purpose,
    Recommendation,
    ScanDocument,
    SeriesAtFault,
    StudyDocument,
    StudyState,
    T2Document,
)

# Between different scans a `rescan` outranks all, since it alone comes with a remedy.
_LEAST_GRAVE_FIRST = [None, ACCEPT, REVIEW, CANNOT_ASSESS, RESCAN]
_FINISHED = (AttemptState.ASSESSED, AttemptState.FAILED)


def gravity(recommendation: Recommendation | None) -> int:
    """Order the verdicts of different scans: the higher, the graver."""
    return _LEAST_GRAVE_FIRST.index(recommendation)


@dataclass(frozen=True)
class Exam:
    """The documents of some scans of one study, each list oldest first."""

    t2s: Sequence[T2Document]
    attempts: Sequence[AssessmentDocument]

    @property
    def t2(self) -> T2Document | None:
        """The T2 that will be read."""
        return best(finished) if (finished := _finished(self.t2s)) else None

    @property
    def dwis(self) -> list[AssessmentDocument]:
        """The best attempt of each purpose, the gravest first."""
        chosen = [best(repeats) for repeats in self._repeats.values()]
        return sorted(chosen, key=lambda each: (-gravity(each.recommendation), each.purpose != Purpose.ADC))

    @property
    def counting(self) -> list[ScanDocument]:
        """The scans that decide, the gravest first. A T2 goes before an equal DWI, since it comes first."""
        dwis = self.dwis
        leaned_on = {each.t2_series_uid for each in dwis}
        unfit = [t2 for t2 in _finished(self.t2s) if t2.series_uid in leaned_on and not is_fit(t2)]
        t2s = {t2.id: t2 for t2 in [*filter(None, [self.t2]), *unfit]}
        return sorted([*t2s.values(), *dwis], key=lambda each: -gravity(each.recommendation))

    @property
    def recommendation(self) -> Recommendation | None:
        """The gravest of the best T2 and the best DWIs. Nothing is accepted while one has no result."""
        dwis, t2 = self.dwis, self.t2
        judged = {each.purpose for each in dwis if each.recommendation}
        if not judged:
            return None
        gravest = max(dwis[0].recommendation, t2.recommendation if t2 else None, key=gravity)
        is_open = any(each.purpose not in judged for each in self.attempts)
        is_open |= bool(self.t2s) and not (t2 and t2.recommendation)
        return None if gravest == ACCEPT and is_open else gravest

    def conclusion(self) -> dict[str, Any]:
        """Fill in those fields of a study document that follow from its scans."""
        recommendation = self.recommendation
        at_fault = [] if recommendation == ACCEPT else [each for each in self.counting if _is_short(each)]
        repeats: list[Sequence[Any]] = [[t2 for t2 in _finished(self.t2s) if not t2.makeshift]]
        repeats += self._repeats.values()
        return {
            "recommendation": recommendation,
            "at_fault": [fault_of(each) for each in at_fault],
            "advice": self._advice(at_fault),
            "comparison": [note for each in repeats for note in compare(each)],
            "deciding_assessment_id": self.dwis[0].id if recommendation else None,
        }

    @property
    def _repeats(self) -> dict[Purpose, list[AssessmentDocument]]:
        repeats = defaultdict(list)
        for attempt in _finished(self.attempts):
            repeats[attempt.purpose].append(attempt)
        return repeats

    def _advice(self, at_fault: Sequence[ScanDocument]) -> list[Note]:
        """Take the steps for the latest repeat of each scan at fault, or say that one is on its way."""
        steps = self._before_the_next_dwi() if self.recommendation != ACCEPT else []
        for scan in at_fault:
            alike: list[ScanDocument] = (
                [t2 for t2 in self.t2s if t2.makeshift <= scan.makeshift]
                if isinstance(scan, T2Document)
                else [each for each in self.attempts if each.purpose == scan.purpose]
            )
            if (latest := alike[-1]).state not in _FINISHED:
                text = f"A repeat, {latest.name}, is arriving: wait for its result, or send the rest of it."
                steps.append(Note(code="repeat_arriving", text=text))
            elif isinstance(scan, T2Document) and not is_fit(scan) and is_fit(latest):
                steps += self._left_behind(scan, latest)
            else:
                chosen = latest if _is_short(latest) else scan
                too_late = forewarnings(chosen) if self.attempts and isinstance(chosen, T2Document) else []
                steps += [step for step in chosen.advice if step not in too_late]
        return list(dict.fromkeys(steps))

    def _before_the_next_dwi(self) -> list[Note]:
        """Take the steps for a T2 that no DWI leans on yet: he may have got up since the best one."""
        if self.t2 is None:
            return []
        own = [t2 for t2 in self.t2s if t2.makeshift <= self.t2.makeshift and USE_EARLIER not in t2.advice]
        is_used = any(each.t2_series_uid == own[-1].series_uid for each in self.attempts)
        return [] if is_used else list(own[-1].advice)

    def _left_behind(self, unfit: T2Document, readable: ScanDocument) -> list[Note]:
        """Give the step for DWIs whose T2 was made good elsewhere. A third T2 would mend nothing."""
        names = " and ".join(each.name for each in self.dwis if each.t2_series_uid == unfit.series_uid)
        text = (
            f"The patient was moved between {names} and the readable T2, {readable.name}, so the two cannot "
            f"be compared. Look at {names}, and repeat it if in doubt."
        )
        return [Note(code="repeat_dwi", text=text)] if names else []


def seen_from(study: StudyDocument, scanner: str) -> StudyDocument:
    """Narrow a study that moved between scanners to the scans of one, and what follows from those."""
    if len(study.scanners) < 2:
        return study
    attempts = [each for each in study.assessments if each.scanner == scanner]
    leaned_on = {each.t2_series_uid for each in attempts}
    t2s = [each for each in study.t2_checks if each.scanner == scanner or each.series_uid in leaned_on]
    own = {fault_of(each).series_uid for each in study.scans if each in t2s or each in attempts}
    deciding = study.at_fault or map(fault_of, Exam(study.t2_checks, study.assessments).counting)
    narrowed: dict[str, Any] = {"scanner": scanner, "t2_checks": t2s, "assessments": attempts}
    is_held = study.state is StudyState.WAITING_FOR_CONFIRMATION
    if not (is_held or own.issuperset(each.series_uid for each in deciding)):
        narrowed |= Exam(t2s, attempts).conclusion() | {"pi_qual": None}
    if scanner == study.scanner and narrowed.get("recommendation") == ACCEPT != study.recommendation:
        return study  # he is still here, and a scan from the other scanner is yet to be made good
    return study.model_copy(update=narrowed)


def fault_of(scan: ScanDocument) -> SeriesAtFault:
    if isinstance(scan, T2Document):
        return SeriesAtFault(series_uid=scan.series_uid, series_number=scan.series_number, role="t2")
    return SeriesAtFault(series_uid=scan.dwi_series_uid, series_number=scan.dwi_series_number, role="dwi")


def _is_short(scan: ScanDocument) -> bool:
    return scan.recommendation not in (None, ACCEPT) if isinstance(scan, T2Document) else is_at_fault(scan)


def _finished(scans: Sequence[Scan]) -> list[Scan]:
    return [scan for scan in scans if scan.state in _FINISHED]
