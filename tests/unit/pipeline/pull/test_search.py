"""Every study is found, however an archive caps its answers."""

from datetime import date, datetime, timedelta
from fnmatch import fnmatchcase
from random import Random

import pytest

from prostate_qc.errors import ProstateQCError
from prostate_qc.pipeline.pull.archive import Answer
from prostate_qc.pipeline.pull.search import Search

FIRST, LAST = date(2024, 1, 1), date(2024, 3, 31)


class Capping:
    """An archive that gives at most `cap` matches: `silently`, `saying` so, or `refusing` the whole query."""

    peer = "PACS"

    def __init__(self, times, cap, manner, ignored=()):
        self.cap, self.manner, self.ignored, self.queries = cap, manner, ignored, 0
        self.studies = [
            {"StudyInstanceUID": f"1.{n}", "PatientID": f"Case-{n:03}", "StudyDate": f"{at:%Y%m%d}"}
            | {"StudyTime": f"{at:%H%M%S}"}
            for n, at in enumerate(times)
        ]

    def find(self, level, **keys):
        self.queries += 1
        keys = {key: value for key, value in keys.items() if value and key not in self.ignored}
        ranges = {key: keys[key].split("-") for key in ("StudyDate", "StudyTime") if key in keys}
        found = [
            study
            for study in self.studies
            if all(first <= study[key] <= last for key, (first, last) in ranges.items())
            and fnmatchcase(study["PatientID"].lower(), keys.get("PatientID", "*").lower())
        ]
        if len(found) <= self.cap:
            return Answer(found, None)
        shown = [] if self.manner == "refusing" else found[: self.cap]
        return Answer(shown, None if self.manner == "silently" else "status 0xA700")


def scattered(count, days):
    random = Random(0)
    return [datetime(2024, 1, 1) + timedelta(days=random.uniform(0, days)) for _ in range(count)]


def found_in(archive):
    search = Search(archive)
    return sorted(study.uid for study in search.by_date(FIRST, LAST)), search.gaps


@pytest.mark.parametrize("manner", ["silently", "saying", "refusing"])
@pytest.mark.parametrize(("count", "days", "cap"), [(200, 90, 20), (60, 2, 5), (9, 1, 2), (200, 90, 1000)])
def test_all_are_found_in_few_queries(manner, count, days, cap):
    archive = Capping(scattered(count, days), cap, manner)
    assert found_in(archive) == (sorted(study["StudyInstanceUID"] for study in archive.studies), set())
    assert archive.queries < 40 + 6 * count / min(cap, 20)


@pytest.mark.parametrize("manner", ["silently", "saying"])
@pytest.mark.parametrize(
    ("times", "ignored"), [([datetime(2024, 2, 2)] * 30, ()), (scattered(30, 1), ["StudyTime"])]
)
def test_studies_that_time_does_not_part_are_parted_by_patient(manner, times, ignored):
    uids, gaps = found_in(Capping(times, 12, manner, ignored))
    assert (len(uids), gaps) == (30, set())


def test_a_day_that_nothing_parts_is_reported():
    uids, gaps = found_in(Capping(scattered(30, 1), 12, "saying", ["StudyTime", "PatientID"]))
    assert (len(uids), gaps) == (12, {FIRST})


def test_an_archive_that_refuses_every_query_is_given_up_on():
    archive = Capping(scattered(30, 1), -1, "refusing")
    with pytest.raises(ProstateQCError, match="0xA700"):
        found_in(archive)
    assert archive.queries < 50
