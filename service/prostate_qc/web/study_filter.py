"""The query parameters that choose and order a list of studies, on the page and over REST."""

from typing import Annotated, Literal

from fastapi import Depends, Query
from pydantic import AfterValidator

from prostate_qc.checks.catalogue import catalogue
from prostate_qc.results import CheckStatus, Recommendation
from prostate_qc.store.listing import SCANNED, StudyFilter
from prostate_qc.web.fields import Day, Text

Empty = Literal[""]  # what a form sends for a field that was left alone
ScanDay = Annotated[Day, Query(description="The console's date, inclusive")]


def _check_code(code: str) -> str:
    if code and code not in catalogue():
        raise ValueError(f"must be the code of a check: {', '.join(catalogue())}")
    return code


def _order(name: str) -> str:
    return name if name == SCANNED else _check_code(name)


async def _study_filter(
    scanner: Annotated[Text, Query(description="Any of the study's scans was made on it")] = "",
    patient_id: Text = "",
    accession_number: Text = "",
    recommendation: Recommendation | Empty = "",
    search: Annotated[Text, Query(description="Parts of a name, ID or accession number, in any case")] = "",
    any_scan: Annotated[Recommendation | Empty, Query(description="The verdict on any of its scans")] = "",
    scanned_from: ScanDay = None,
    scanned_to: ScanDay = None,
    fault: Annotated[
        Text, AfterValidator(_check_code), Query(description="A check that failed or was marginal")
    ] = "",
    fault_status: Annotated[CheckStatus | Empty, Query(description="In place of those two")] = "",
    pi_qual: Annotated[int | None, Query(ge=1, le=3, description="The automatic score")] = None,
    sort: Annotated[
        Text, AfterValidator(_order), Query(description="A check, worst first; or `scanned`, latest first")
    ] = "",
    reverse: Annotated[bool, Query(description="Turns `sort` round")] = False,
) -> StudyFilter:
    return StudyFilter(**{name: value for name, value in locals().items() if value})


Wanted = Annotated[StudyFilter, Depends(_study_filter)]
