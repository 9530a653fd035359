"""From the b-values that images state to those that the protocol asked for, each with its slices."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import median

from prostate_qc.dicom.header import Vector
from prostate_qc.dicom.stack import Slice

# How far a b-value may lie above the lowest of its shell: in s/mm², or as a share of it.
ROUNDING = (5, 0.03)
BETWEEN_DIRECTIONS = (20, 0.1)  # Siemens counts the imaging gradients in, which adds or takes about 5
SAME_LENGTH = 0.02  # gradient tables are given to two or three decimals


def by_shell(slices: Sequence[Slice]) -> dict[float | None, list[Slice]]:
    """Sort the slices of a series by b-value, lowest first. Those that state none come last, under None."""
    by_b: dict[float | None, list[Slice]] = defaultdict(list)
    for each in _with_implied_zeros(_unscaled(slices)):
        frame = each.frame
        by_b[frame.b_value if frame.nominal_b is None else frame.nominal_b].append(each)
    shells: list[list[float]] = []
    for b_value in sorted(b_value for b_value in by_b if b_value is not None):
        taken = {each.frame.gradient for b in (shells[-1] if shells else ()) for each in by_b[b]}
        if shells and _joins(b_value, {each.frame.gradient for each in by_b[b_value]}, shells[-1][0], taken):
            shells[-1].append(b_value)
        else:
            shells.append([b_value])
    found: dict[float | None, list[Slice]] = {
        _roundest(shell): [each for b_value in shell for each in by_b[b_value]] for shell in shells
    }
    return found | ({None: by_b[None]} if None in by_b else {})


def as_stated(b_value: float, shell: Sequence[Slice]) -> set[float]:
    """Give the b-values that a shell's slices state, or its own where they only vary by direction."""
    stated = {each.frame.b_value or 0.0 for each in shell}
    return {b_value} if len(stated) > 1 and all(each.frame.gradient for each in shell) else stated


def _unscaled(slices: Sequence[Slice]) -> Sequence[Slice]:
    """GE may state the top b-value throughout, and shorten the gradient: b goes with its length squared."""
    lengths = [each.frame.gradient_length for each in slices if each.frame.gradient_length]
    stated = {each.frame.b_value for each in slices if each.frame.b_value}
    if len(stated) != 1 or not lengths or min(lengths) > (1 - SAME_LENGTH) * (longest := max(lengths)):
        return slices
    top = stated.pop()
    return [
        _at(each, max(5, 5 * round(top * (length / longest) ** 2 / 5)))
        if (length := each.frame.gradient_length)
        else each
        for each in slices
    ]


def _with_implied_zeros(slices: Sequence[Slice]) -> Sequence[Slice]:
    """Some vendors leave the b-value out where it is 0."""
    stated = {each.frame.b_value for each in slices} - {None}
    if not stated or 0 in stated or not slices[0].header.technique.omits_b_zero:
        return slices
    return [
        _at(each, 0) if each.frame.b_value is None and not each.header.technique.derived else each
        for each in slices
    ]


def _at(each: Slice, b_value: float) -> Slice:
    return each._replace(frame=each.frame.model_copy(update={"b_value": float(b_value)}))


def _joins(b_value: float, directions: set[Vector | None], lowest: float, taken: set[Vector | None]) -> bool:
    """A shell has each direction once, so one that comes again at another b-value begins the next."""
    is_new = None not in directions | taken and taken.isdisjoint(directions)
    margin, share = BETWEEN_DIRECTIONS if is_new else ROUNDING
    return b_value - lowest <= max(margin, share * b_value)


def _roundest(shell: Sequence[float]) -> float:
    """Protocols ask for round numbers, so name a shell by the roundest among its values."""
    middle = median(shell)
    rounded = (float(step * round(middle / step)) for step in (100, 50, 10, 5))
    return next((b_value for b_value in rounded if shell[0] <= b_value <= shell[-1]), middle)
