"""Finding all the studies that match, in a PACS that may cap its answers and may not say so."""

import string
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date, timedelta
from typing import NamedTuple, Self

from pydicom import Dataset

from prostate_qc.errors import ProstateQCError
from prostate_qc.pipeline.pull.archive import Answer, Archive, text_of

FIRST_SPAN = timedelta(days=31)  # some archives refuse, or take minutes over, a longer one
DAY_MINUTES = 24 * 60
ID_CHARACTERS = string.digits + string.ascii_letters + "-_./"
FEWEST_CAPPED = 10  # no archive is set to fewer answers, unless it has been seen to give fewer
_STUDY_KEYS = dict.fromkeys(["StudyInstanceUID", "AccessionNumber", "StudyDate", "StudyDescription"], "")
_STUDY_KEYS |= dict.fromkeys(["PatientID", "NumberOfStudyRelatedSeries"], "")
_SERIES_KEYS = dict.fromkeys(["SeriesInstanceUID", "SeriesNumber", "Modality", "SeriesDescription"], "")
_SERIES_KEYS |= dict.fromkeys(["ProtocolName", "BodyPartExamined"], "")


class ListedStudy(NamedTuple):
    """A study as PACS lists it. `series_count` is 0 where it gives none."""

    uid: str
    accession_number: str
    day: str
    description: str
    series_count: int

    @classmethod
    def of(cls, match: Dataset) -> Self:
        uid, accession_number, day, description, _, count = (text_of(match, key) for key in _STUDY_KEYS)
        day = f"{day[:4]}-{day[4:6]}-{day[6:]}" if day.isdigit() else day
        return cls(uid, accession_number, day, description, int(count) if count.isdecimal() else 0)


class ListedSeries(NamedTuple):
    """A series as PACS lists it."""

    uid: str
    number: str
    modality: str
    description: str
    protocol_name: str
    body_part: str


@dataclass(frozen=True)
class _Window:
    """Some days; or some minutes of one day; or that day's patients whose ID begins in one way."""

    first: date
    last: date
    minutes: range = range(DAY_MINUTES)
    id_prefix: str | None = None

    @property
    def keys(self) -> dict[str, str]:
        keys = {"StudyDate": f"{self.first:%Y%m%d}-{self.last:%Y%m%d}", "ModalitiesInStudy": "MR"}
        if len(self.minutes) < DAY_MINUTES:
            start, end = ("{:02}{:02}".format(*divmod(self.minutes[at], 60)) for at in (0, -1))
            keys["StudyTime"] = f"{start}00-{end}59.999999"
        return keys | ({"PatientID": f"{self.id_prefix}*"} if self.id_prefix else {})

    def halves(self) -> list[Self]:
        if self.first < self.last:
            middle = self.first + (self.last - self.first) // 2
            return [replace(self, last=middle), replace(self, first=middle + timedelta(days=1))]
        half = len(self.minutes) // 2
        parts = (self.minutes[:half], self.minutes[half:]) if half and self.id_prefix is None else ()
        return [replace(self, minutes=part) for part in parts]


class Search:
    """Queries one archive. `gaps` lists the days for which it may not have given every study.

    An answer is whole if a longer one has been seen. Any other may be capped, so it is asked for in parts.
    """

    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        self._longest = 0
        self._is_capped = False
        self.gaps: set[date] = set()

    def by_date(self, first: date, last: date) -> Iterator[ListedStudy]:
        """Find the MR studies of these days, both included, oldest first."""
        while first <= last:
            until = first + min(FIRST_SPAN, last - first)
            found = self._within(_Window(first, until))
            yield from sorted(map(ListedStudy.of, found.values()), key=lambda study: (study.day, study.uid))
            first = until + timedelta(days=1)

    def by_accession(self, accession_number: str) -> list[ListedStudy]:
        """Find the studies of one order. Archives differ in whether letter case counts."""
        answer = self._archive.find("STUDY", **_STUDY_KEYS | {"AccessionNumber": accession_number})
        self._require_matches(answer)
        studies = map(ListedStudy.of, _by_uid(answer).values())
        return [each for each in studies if each.accession_number.casefold() == accession_number.casefold()]

    def series_of(self, study: ListedStudy) -> tuple[list[ListedSeries], bool]:
        """List a study's series, and tell whether those are surely all."""
        answer = self._archive.find("SERIES", StudyInstanceUID=study.uid, **_SERIES_KEYS)
        listed = [ListedSeries(*(text_of(match, key) for key in _SERIES_KEYS)) for match in answer.matches]
        if study.series_count:
            is_all = len(listed) >= study.series_count
        else:
            is_all = not (self._is_capped and len(listed) == self._longest)
        return [series for series in listed if series.uid], is_all and not answer.stopped_by

    def _within(self, window: _Window, answer: Answer | None = None) -> dict[str, Dataset]:
        answer = answer or self._ask(window)
        found = _by_uid(answer)
        if not self._may_be_capped(answer) or (not found and window.first in self.gaps):
            return found
        asked = [(half, self._ask(half)) for half in window.halves()]
        # Two halves with the same answer show that PACS takes no notice of what tells them apart.
        if asked and not (found and all(_by_uid(each).keys() == found.keys() for _, each in asked)):
            parts = {uid: match for half, each in asked for uid, match in self._within(half, each).items()}
            self._is_capped |= len(parts) > len(found)
            if found.keys() <= parts.keys():  # or some studies state no time
                return parts
            found |= parts
        if not self._longest:  # it has never listed anything, even for one minute
            self._require_matches(answer)
        if answer.stopped_by or self._is_capped or len(answer.matches) >= FEWEST_CAPPED:
            found |= self._by_patient(window, found)
        return found

    def _by_patient(self, window: _Window, found: dict[str, Dataset]) -> dict[str, Dataset]:
        """Part studies of one time, as de-identified ones may be, by the next character of the patient ID."""
        prefix = window.id_prefix or ""
        parts: dict[str, Dataset] = {}
        ids = {text_of(match, "PatientID") for match in found.values()}
        seen = {each[len(prefix)] for each in ids if len(each) > len(prefix)}
        if seen and all(each.casefold().startswith(prefix.casefold()) for each in ids):
            for character in sorted({*ID_CHARACTERS, *seen} - {*"*?\\"}):
                answer = self._ask(part := replace(window, id_prefix=prefix + character))
                if not _by_uid(answer).keys() <= parts.keys():  # as it is if letter case does not count
                    parts |= self._within(part, answer)
        if not found or not found.keys() <= parts.keys():
            self.gaps.add(window.first)
        return parts

    def _ask(self, window: _Window) -> Answer:
        answer = self._archive.find("STUDY", **_STUDY_KEYS | window.keys)
        self._longest = max(self._longest, len(answer.matches))
        return answer

    def _may_be_capped(self, answer: Answer) -> bool:
        return bool(answer.stopped_by) or len(answer.matches) == self._longest > 1

    def _require_matches(self, answer: Answer) -> None:
        if answer.stopped_by and not answer.matches:
            raise ProstateQCError(f"{self._archive.peer} refuses our query with {answer.stopped_by}.")


def _by_uid(answer: Answer) -> dict[str, Dataset]:
    return {uid: match for match in answer.matches if (uid := text_of(match, "StudyInstanceUID"))}
