"""The one shape of a check: it measures a value, compares it with limits, and says what to do."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Generic, Literal, TypeVar

from prostate_qc.results import Bounds, Cause, CheckResult, CheckStatus, Limits, Note, Place, Role

Evidence = TypeVar("Evidence")
PiQualPoint = Literal[
    "t2_signal", "t2_structures", "t2_artefacts", "dwi_signal", "dwi_adc", "dwi_artefacts", "dwi_match"
]


class NotJudged(Exception):
    """Raised by a check that applies but cannot measure. The message is a sentence that says why."""


@dataclass(frozen=True)
class Reading:
    """A measured value. `fault`, `step` and `cause` replace the check's own, where this case needs others."""

    value: float
    place: Place | None = None
    fault: str | None = None
    step: Note | None = None
    cause: Cause | None = None


@dataclass(frozen=True)
class Judgement:
    """`reason` is the code under which `text` becomes a reason of the verdict; None if another says it."""

    status: CheckStatus
    text: str
    reason: str | None = None


@dataclass(frozen=True)
class Checked:
    """A check's result, with what the policy needs to know besides."""

    result: CheckResult
    reason: str | None
    cause: Cause


class Check(ABC, Generic[Evidence]):
    """A subclass with a `code`, anywhere in this package, is run, shown, exported and reported."""

    code: ClassVar[str]
    label: ClassVar[str]
    role: ClassVar[Role]
    unit: ClassVar[str] = ""
    bounds: ClassVar[Bounds] = Bounds()
    worse_above: ClassVar[bool] = True
    dicom_code: ClassVar[str]  # the finding's keyword in DICOM's context group 6314 or 6315
    fault: ClassVar[str] = ""  # a sentence that says what is wrong; it may use {value} and {image}
    step: ClassVar[Note | None] = (
        None  # a clause that follows "Repeat series 6: "; None leaves it to the cause
    )
    cause: ClassVar[Cause] = Cause.ARTEFACT
    pi_qual: ClassVar[tuple[PiQualPoint, ...]] = ()  # the worksheet's points that it bears on
    precedence: ClassVar[int] = 50  # of equally grave faults the lowest is named first: causes before effects
    mended_by_rescan: ClassVar[bool] = (
        True  # if not, failing gives `review`, and `step` is a sentence with {name}
    )
    essential: ClassVar[bool] = True  # if so, a scan on which it is not judged is at best `review`
    unjudged_reason: ClassVar[str] = "not_measured"

    @abstractmethod
    def measure(self, evidence: Evidence) -> Reading | None:
        """Measure the value. Return None where the check does not apply; raise `NotJudged` if it cannot."""

    def bounds_under(self, limits: Limits) -> Bounds:
        """Lay a site's own limits for this check over its defaults."""
        own = limits.checks.get(self.code, Bounds())
        return self.bounds.model_copy(update=own.model_dump(exclude_none=True))

    def status_of(self, value: float, bounds: Bounds) -> CheckStatus:
        """Compare a value with the bounds. Reaching one counts as passing it."""
        sign = 1 if self.worse_above else -1
        for status, limit in [(CheckStatus.FAIL, bounds.fail), (CheckStatus.MARGINAL, bounds.marginal)]:
            if limit is not None and sign * value >= sign * limit:
                return status
        return CheckStatus.PASS

    def judge(self, reading: Reading, evidence: Evidence, limits: Limits) -> Judgement:
        """Say what the reading means. Override this where one value and its bounds do not settle it."""
        status = self.status_of(reading.value, self.bounds_under(limits))
        if status is CheckStatus.PASS:
            return Judgement(status, f"{self.label}: within the limit.")
        image = reading.place.image if reading.place else self.role.upper()
        return Judgement(
            status, reading.fault or self.fault.format(value=reading.value, image=image), self.code
        )

    def run(self, evidence: Evidence, limits: Limits) -> Checked | None:
        """Measure and judge. A value that is no number is not judged, and never passes."""
        try:
            if (reading := self.measure(evidence)) is None:
                return None
            if not math.isfinite(reading.value):
                raise NotJudged(f"{self.label} could not be measured.")
        except NotJudged as why:
            return self.unjudged(str(why), limits, self.unjudged_reason)
        judgement = self.judge(reading, evidence, limits)
        is_sound = judgement.status is CheckStatus.PASS
        step = reading.step if is_sound else reading.step or self.step  # a sound scan may still be advised
        result = self._result(judgement, limits).model_copy(
            update={"value": float(reading.value), "place": reading.place, "step": step}
        )
        return Checked(result, None if is_sound else judgement.reason, reading.cause or self.cause)

    def unjudged(self, why: str, limits: Limits, reason: str | None) -> Checked:
        """Make the result of a check that could not be made, for the reason `why`."""
        result = self._result(Judgement(CheckStatus.NOT_JUDGED, why), limits)
        return Checked(result, reason if self.essential else None, Cause.UNCLEAR)

    def _result(self, judgement: Judgement, limits: Limits) -> CheckResult:
        bounds = self.bounds_under(limits)
        has_failed = judgement.status is CheckStatus.FAIL
        return CheckResult(
            code=self.code,
            label=self.label,
            status=judgement.status,
            unit=self.unit,
            limit=bounds.fail if has_failed or bounds.marginal is None else bounds.marginal,
            text=judgement.text,
        )
