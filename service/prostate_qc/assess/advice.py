"""The next step at the scanner, from the cause, what the scanner offers and what has been tried."""

from collections.abc import Collection, Sequence
from itertools import pairwise

from prostate_qc.assess.comparison import MAX_FRUITLESS_REPEATS, fruitless_repeats
from prostate_qc.results import AssessmentDocument, Cause, Note, Readout, Recommendation, Remedy

DEFAULT_REMEDIES = (Remedy.EMPTY_RECTUM, Remedy.SWAP_PHASE, Remedy.RESHIM)

_READOUTS = [Remedy.MULTI_SHOT, Remedy.NON_EPI]
_IN_ORDER_OF_TRIAL = {
    Cause.RECTAL_GAS: [Remedy.EMPTY_RECTUM, Remedy.SWAP_PHASE, *_READOUTS],
    Cause.IMPLANT: [*_READOUTS, Remedy.LOWER_FIELD],
    Cause.UNCLEAR: [Remedy.RESHIM, Remedy.SWAP_PHASE, *_READOUTS],
}
_EXPLANATIONS = {
    Cause.RECTAL_GAS: "The warp looks like that of rectal gas",
    Cause.IMPLANT: "The warp looks like that of a hip implant, so the same scan again will not help",
    Cause.UNCLEAR: "The cause is unclear",
}
_STEPS = {
    Remedy.EMPTY_RECTUM: "have the patient empty the rectum, then repeat (the T2 too if he left the table)",
    Remedy.RESHIM: "re-shim over the prostate, then repeat the DWI",
    Remedy.MULTI_SHOT: "repeat with multi-shot diffusion",
    Remedy.NON_EPI: "repeat with non-EPI diffusion",
    Remedy.LOWER_FIELD: "repeat the exam at 1.5 T",
}
_TRANSFER_FAULTS = {
    "missing_slice",
    "unequal_slices",
    "low_b_only",
    "too_few_slices",
    "unreadable_image",
    "unreadable_mosaic",
    "impossible_geometry",
    "unsupported_encoding",
    "mixed_geometry",
    "uneven_slices",
}

RESEND = Note(
    code="resend", text="Send the T2 and the whole DWI from the console again; no new scan is needed."
)
LOOK = Note(code="check_images", text="Compare the DWI with the T2 on the console before the patient leaves.")
NO_GLAND = Note(
    code="check_gland",
    text="Check that the T2 covers the prostate. If it was removed, judge by eye: repeating will not help.",
)
COVER = Note(
    code="extend_coverage",
    text="If every slice was sent, move or extend the stack to cover the whole gland, then repeat.",
)
COVER_T2 = Note(code="extend_t2", text="If every slice was sent, repeat the T2 over the whole gland.")
MOTION = Note(
    code="check_motion",
    text="The patient moved or the frequency drifted. "
    "If he moved, repeat the T2; if not, re-shim and repeat the DWI.",
)


def advise(
    attempt: AssessmentDocument, earlier: Sequence[AssessmentDocument], remedies: Collection[Remedy]
) -> list[Note]:
    """The best step first. `earlier` holds the assessed attempts of the same purpose, oldest first."""
    if attempt.recommendation in (None, Recommendation.ACCEPT):
        return []
    codes = {reason.code for reason in attempt.reasons}
    resend = [RESEND] if codes & _TRANSFER_FAULTS else []
    if resend and attempt.recommendation != Recommendation.RESCAN:
        return resend
    if any(other.recommendation == Recommendation.ACCEPT for other in earlier):
        return [Note(code="use_earlier", text="No repeat is needed: an earlier attempt is acceptable.")]
    if fruitless_repeats([*earlier, attempt]) >= MAX_FRUITLESS_REPEATS:
        return [_refer("Two repeats have brought no gain")]
    if attempt.cause == Cause.COVERAGE:
        return [*resend, COVER_T2 if attempt.reasons[0].code == "t2_cuts_gland" else COVER]
    if attempt.recommendation == Recommendation.CANNOT_ASSESS:
        return [NO_GLAND if "no_gland" in codes else LOOK]
    shifted = attempt.recommendation == Recommendation.REVIEW and "bulk_shift" in codes
    if attempt.cause == Cause.MOTION or (shifted and attempt.cause == Cause.UNCLEAR):
        return [MOTION]
    steps = _remedies(attempt, earlier, remedies)
    return (
        [*resend, *steps]
        if attempt.recommendation == Recommendation.RESCAN
        else [_if_warped(steps[0]), *steps[1:]]
    )


def _remedies(
    attempt: AssessmentDocument, earlier: Sequence[AssessmentDocument], remedies: Collection[Remedy]
) -> list[Note]:
    cause = attempt.cause or Cause.UNCLEAR
    used = _used(attempt, earlier)
    left = [remedy for remedy in _IN_ORDER_OF_TRIAL[cause] if remedy in remedies and remedy not in used]
    if left:
        leads = [f"{_EXPLANATIONS[cause]}:", "Or"]
        return [
            Note(code=remedy.value, text=f"{lead} {_step(remedy, attempt)}.")
            for lead, remedy in zip(leads, left, strict=False)
        ]
    if cause == Cause.IMPLANT and (
        unlisted := [each for each in _IN_ORDER_OF_TRIAL[cause] if each not in used]
    ):
        names = {Remedy.MULTI_SHOT: "multi-shot diffusion", Remedy.NON_EPI: "non-EPI diffusion"}
        needs = " or ".join(names.get(remedy, "1.5 T") for remedy in unlisted)
        return [_refer(f"{_EXPLANATIONS[cause]}. It needs {needs}, which this scanner does not list")]
    return [_refer(f"{_EXPLANATIONS[cause]}, and no remedy is left on this scanner")]


def _used(attempt: AssessmentDocument, earlier: Sequence[AssessmentDocument]) -> set[Remedy]:
    """Headers show a change of phase axis, readout or field. A repeat without one tried what was advised."""
    attempts = [*earlier, attempt]
    used = set()
    if len({each.phase_direction for each in attempts} - {None}) > 1:
        used.add(Remedy.SWAP_PHASE)
    readouts = {each.readout for each in attempts}
    if Readout.MULTI_SHOT in readouts:
        used.add(Remedy.MULTI_SHOT)
    if Readout.NON_EPI in readouts:
        used.update(_READOUTS)
    if any((each.field_strength_t or 3) < 2 for each in attempts):
        used.add(Remedy.LOWER_FIELD)
    for before, after in pairwise(attempts):
        if (before.phase_direction, before.readout) == (after.phase_direction, after.readout):
            advised = {note.code for note in before.advice[:2]}
            used.update(remedy for remedy in (Remedy.EMPTY_RECTUM, Remedy.RESHIM) if remedy in advised)
    return used


def _step(remedy: Remedy, attempt: AssessmentDocument) -> str:
    if remedy != Remedy.SWAP_PHASE:
        return _STEPS[remedy]
    if not attempt.phase_direction:
        return "swap the phase-encoding direction, then repeat the DWI"
    other = "left-right" if attempt.phase_direction == "anterior-posterior" else "anterior-posterior"
    return f"swap the phase-encoding direction from {attempt.phase_direction} to {other}, then repeat the DWI"


def _if_warped(step: Note) -> Note:
    return Note(
        code=step.code, text=f"Look at the picture, and go on if the gland keeps its shape. {step.text}"
    )


def _refer(why: str) -> Note:
    return Note(code="refer_to_radiologist", text=f"{why}. Do not repeat: ask the radiologist.")
