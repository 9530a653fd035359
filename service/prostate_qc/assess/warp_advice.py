"""The next step against a warp, from its cause, what the scanner offers and what has been tried."""

from collections.abc import Collection, Sequence
from itertools import pairwise

from prostate_qc.results import AssessmentDocument, Cause, Note, Readout, Remedy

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
    Remedy.EMPTY_RECTUM: "have the patient empty the rectum, then repeat {name} "
    "(the T2 too if he left the table)",
    Remedy.SWAP_PHASE: "swap the phase-encoding direction{swap}, then repeat {name}",
    Remedy.RESHIM: "re-shim over the prostate, then repeat {name}",
    Remedy.MULTI_SHOT: "repeat {name} with multi-shot diffusion",
    Remedy.NON_EPI: "repeat {name} with non-EPI diffusion",
    Remedy.LOWER_FIELD: "repeat the T2 and {name} at 1.5 T",
}
_NEEDS = {
    Remedy.MULTI_SHOT: "multi-shot diffusion",
    Remedy.NON_EPI: "non-EPI diffusion",
    Remedy.LOWER_FIELD: "1.5 T",
}


def refer(why: str) -> Note:
    return Note(code="refer_to_radiologist", text=f"{why}. Do not repeat: ask the radiologist.")


def against_warp(
    attempt: AssessmentDocument, earlier: Sequence[AssessmentDocument], remedies: Collection[Remedy]
) -> list[Note]:
    """Give the two likeliest remedies that are left, or say that there is none."""
    cause = attempt.cause if attempt.cause in _IN_ORDER_OF_TRIAL else Cause.UNCLEAR
    used = _used(attempt, earlier)
    untried = [remedy for remedy in _IN_ORDER_OF_TRIAL[cause] if remedy not in used]
    if left := [remedy for remedy in untried if remedy in remedies]:
        phase = attempt.phase_direction
        swap = f" from {phase} to {phase.other}" if phase else ""
        return [
            Note(code=remedy.value, text=f"{lead} {_STEPS[remedy].format(name=attempt.name, swap=swap)}.")
            for lead, remedy in zip([f"{_EXPLANATIONS[cause]}:", "Or"], left, strict=False)
        ]
    if cause == Cause.IMPLANT and untried:
        needs = " or ".join(_NEEDS[remedy] for remedy in untried)
        return [refer(f"{_EXPLANATIONS[cause]}. It needs {needs}, which this scanner does not list")]
    return [refer(f"{_EXPLANATIONS[cause]}, and no remedy is left on this scanner")]


def _used(attempt: AssessmentDocument, earlier: Sequence[AssessmentDocument]) -> set[Remedy]:
    """Find what was tried: what the headers show, and what was advised before a repeat that shows nothing."""
    attempts = [*earlier, attempt]
    used = set()
    if len({each.phase_direction for each in attempts} - {None}) > 1:
        used.add(Remedy.SWAP_PHASE)
    readouts = {each.readout for each in attempts}
    if Readout.MULTI_SHOT in readouts:
        used.add(Remedy.MULTI_SHOT)
    if Readout.NON_EPI in readouts:
        used.update(_READOUTS)
    if any(each.field_strength_t and each.field_strength_t < 2 for each in attempts):
        used.add(Remedy.LOWER_FIELD)
    for before, after in pairwise(attempts):
        if (before.phase_direction, before.readout) == (after.phase_direction, after.readout):
            advised = {note.code for note in before.advice[:2]}
            used.update(remedy for remedy in (Remedy.EMPTY_RECTUM, Remedy.RESHIM) if remedy in advised)
    return used
