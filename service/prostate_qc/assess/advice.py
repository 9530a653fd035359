"""The next step at the scanner for one scan: whether to repeat it, and what to change."""

from collections.abc import Collection, Sequence

from prostate_qc.assess.comparison import MAX_FRUITLESS_REPEATS, SLIPPED, Scan, fruitless_repeats
from prostate_qc.assess.policy import T2_UNFIT
from prostate_qc.assess.warp_advice import against_warp, refer
from prostate_qc.checks.catalogue import catalogue
from prostate_qc.dicom.series import TRANSFER_FAULTS
from prostate_qc.plan.scans import MAY_BE_CUT
from prostate_qc.results import (
    AssessmentDocument,
    Cause,
    CheckResult,
    CheckStatus,
    Note,
    Recommendation,
    Remedy,
    Verdict,
)

DEFAULT_REMEDIES = (Remedy.EMPTY_RECTUM, Remedy.SWAP_PHASE, Remedy.RESHIM)
MOST_STEPS = 2  # more are not read at a console
OWED_TO_THE_T2 = {T2_UNFIT.code, "no_gland", "no_t2"}  # reasons of a DWI that are none of its doing

NO_GLAND = Note(
    code="check_gland",
    text="Check that the T2 covers the prostate. If it was removed, judge by eye: repeating will not help.",
)
USE_EARLIER = Note(code="use_earlier", text="No repeat is needed: an earlier attempt is acceptable.")


def resend(name: str) -> Note:
    return Note(code="resend", text=f"Send {name} from the console again; no new scan is needed.")


def is_at_fault(scan: Verdict) -> bool:
    """Tell whether a DWI's own images keep it from `accept`."""
    is_short = scan.recommendation not in (None, Recommendation.ACCEPT)
    return is_short and any(reason.code not in {*OWED_TO_THE_T2, SLIPPED} for reason in scan.reasons)


def advise(scan: Scan, earlier: Sequence[Scan], remedies: Collection[Remedy]) -> list[Note]:
    """Say what to do about a scan, the best step first. It repeats those in `earlier`, oldest first."""
    is_short = scan.recommendation not in (None, Recommendation.ACCEPT)
    return [*(_steps(scan, earlier, remedies) if is_short else []), *forewarnings(scan)]


def forewarnings(scan: Verdict) -> list[Note]:
    """Gather the advice of checks that passed, such as that on gas before the DWI is run."""
    return [check.step for check in scan.checks if check.step and check.status is CheckStatus.PASS]


def _steps(scan: Scan, earlier: Sequence[Scan], remedies: Collection[Remedy]) -> list[Note]:
    if _awaits_images(scan):
        return [resend(f"all of {scan.name}")]
    if any(reason.code == "no_gland" for reason in scan.reasons):
        return [NO_GLAND]
    if not is_at_fault(scan):
        return []
    if any(other.recommendation == Recommendation.ACCEPT for other in earlier):
        return [USE_EARLIER]
    here = [other for other in earlier if other.scanner == scan.scanner]  # another scanner is a fresh start
    tried = [other for other in here if is_at_fault(other) and not _awaits_images(other)]
    if fruitless_repeats([*tried, scan]) >= MAX_FRUITLESS_REPEATS:
        return [refer("Two repeats have brought no gain")]
    look = Note(code="check_images", text=f"Look at {scan.name} on the console before the patient leaves.")
    if scan.recommendation == Recommendation.CANNOT_ASSESS:
        return [look]

    by_code: dict[str, Note] = {}
    for check in _worth_a_step(scan):
        if check.step:
            by_code.setdefault(check.step.code, _sentence(check.step, check, scan.name))
        elif isinstance(scan, AssessmentDocument) and not by_code:  # else another fault may pass for a warp
            attempts = [each for each in here if isinstance(each, AssessmentDocument)]
            by_code = {step.code: step for step in against_warp(scan, attempts, remedies)}
    steps = list(by_code.values())[:MOST_STEPS]
    if steps and Remedy.ANTISPASMODIC in remedies and scan.cause == Cause.MOTION:
        text = f"Ask whether an antispasmodic may be given before {scan.name} is repeated."
        steps.append(Note(code=Remedy.ANTISPASMODIC.value, text=text))
    if steps and scan.recommendation == Recommendation.REVIEW:
        lead = "Look at the picture, and go on if the gland can be read."
        steps[0] = Note(code=steps[0].code, text=f"{lead} {steps[0].text}")
    return steps or [look]


def _awaits_images(scan: Verdict) -> bool:
    """Tell whether images are missing, and those that came do not already call for a rescan."""
    is_partial = any(reason.code in {*TRANSFER_FAULTS, MAY_BE_CUT} for reason in scan.reasons)
    return is_partial and scan.recommendation != Recommendation.RESCAN


def _worth_a_step(scan: Verdict) -> list[CheckResult]:
    """Pick the checks that failed or, short of a `rescan`, were marginal."""
    is_rescan = scan.recommendation == Recommendation.RESCAN
    grave = [CheckStatus.FAIL] if is_rescan else [CheckStatus.FAIL, CheckStatus.MARGINAL]
    return [check for check in scan.checks if check.status in grave]


def _sentence(step: Note, check: CheckResult, name: str) -> Note:
    """Make a check's step name the series. One that no rescan mends is a whole sentence already."""
    known = catalogue().get(check.code)
    if known and not known.mended_by_rescan:
        return Note(code=step.code, text=step.text.replace("{name}", name))
    lead = "Repeat" if check.status is CheckStatus.FAIL else "To mend it, repeat"
    return Note(code=step.code, text=f"{lead} {name}: {step.text}.")
