"""The displacement between a T2 and a DWI: unwarp by the estimate, ask the network what is left, repeat.

The image that shows the anatomy best leads. In the last round every image is asked, and each counts by how
sure the network is of it. An image that truly disagrees is followed by itself, and the worse decides.
"""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from prostate_qc.imaging.contrast import Contrast
from prostate_qc.measure.device import autocast
from prostate_qc.measure.warp.alignment import Alignment
from prostate_qc.measure.warp.images import DwiImage
from prostate_qc.measure.warp.network import Reading, WarpNetwork
from prostate_qc.measure.warp.uncertainty import Doubt

Mirror = tuple[int, ...]  # the dimensions to flip: −1 is along the phase axis and −2 across it
# Each round sees the pair in another mirror, so that the network's leanings cancel.
OPENING: tuple[Mirror, ...] = ((), (-1, -2))
MIDDLE: tuple[Mirror, ...] = ((-1,), (-2,), ())
LAST: Mirror = (-1, -2)
AVERAGED = 3  # by then the estimates only jitter round the answer, and the mean of the last few is nearer
LIKELY = 0.5
# Added to the network's logit of a mismatch. It was taught on many faint images, so it gives the benefit of
# the doubt; but of a low b-value that shows the right patient, it is hardly ever less sure than this.
SUSPICION = {Contrast.LOW_B: 3.5, Contrast.ADC: 1.5, Contrast.HIGH_B: 0.0}
# Two images may truly disagree from this far apart, and from this many expected errors. Sound scans seldom
# reach both, and one that does costs only time.
DISAGREEING_MM, DISAGREEING_ERRORS = 2.5, 2.5
WORSE = 1.5  # times the leading image's warp: under a large warp, a faint image errs by up to a half
BLANK = 1e-5  # less detail than this share of the signal is rounding, and the network never met such an image


@dataclass(frozen=True)
class Estimate:
    """`match` is the probability that the image of `alignment` shows the T2's gland."""

    alignment: Alignment
    match: float
    doubt: Doubt


def estimate(
    network: WarpNetwork, candidates: Sequence[Alignment], others: Sequence[DwiImage], *, fuse: bool
) -> tuple[Alignment, Estimate]:
    """Give the leading image's alignment, and the estimate that decides: nearly always the same.

    `candidates` has one alignment per possible phase axis: the right one leaves no warp across itself.
    Without `fuse`, the `others` only show whether they disagree.
    """
    leftovers = [
        each.mean(_warp_across_mm(each, _iterate(network, each, OPENING)) ** 2) for each in candidates
    ]
    leading = candidates[int(torch.stack(leftovers).argmin())]
    found, dissenting = _close(network, leading, others, fuse=fuse)
    for image in dissenting:
        alone = leading.showing(image)
        _iterate(network, alone, OPENING)
        rival = _close(network, alone, (), fuse=False)[0]
        if min(found.match, rival.match) >= LIKELY:
            found = _worse(found, rival)
    return leading, found


def _close(
    network: WarpNetwork, alignment: Alignment, others: Sequence[DwiImage], *, fuse: bool
) -> tuple[Estimate, list[DwiImage]]:
    """Run the last rounds. Also list those of the `others` that see a different field."""
    fields, readings = [], []
    for mirror in MIDDLE:
        readings.append(_iterate(network, alignment, [mirror]))
        fields.append(alignment.field_mm)
    own = _read(network, alignment, LAST, rough=False)
    residual_mm, error_mm = own.residual_mm[0], own.error_mm[0]
    pull_mm, weights = torch.zeros_like(error_mm), AVERAGED * error_mm**-2
    apart_mm, dissenting = [], []
    for index, image in enumerate(others):
        reading = _read(network, alignment.showing(image), MIDDLE[index % len(MIDDLE)], rough=True)
        # Eddy currents shift each b-value a little as a whole. That is no warp.
        difference_mm = reading.residual_mm[0, 0] - residual_mm[0]
        difference_mm -= alignment.mean(difference_mm)
        apart_mm.append(alignment.p95(difference_mm.abs()))
        if apart_mm[-1] > max(
            DISAGREEING_MM, DISAGREEING_ERRORS * float(alignment.mean(reading.error_mm[0]))
        ):
            dissenting.append(image)
        elif fuse:
            weight = _match([reading], image) / reading.error_mm[0] ** 2
            pull_mm, weights = pull_mm + weight * difference_mm, weights + weight
    doubt = Doubt(
        expected_error_mm=float(alignment.mean(error_mm)),
        unsettled_mm=alignment.p95(torch.hypot(residual_mm[0], _warp_across_mm(alignment, own))),
        noise=alignment.noise(),
        disagreement_mm=max(apart_mm, default=None),
    )
    alignment.advance(residual_mm)
    alignment.field_mm = torch.stack([*fields, alignment.field_mm][-AVERAGED:]).mean(0)
    alignment.advance(pull_mm / weights * pull_mm.new_tensor([1, 0, 0]).view(3, 1, 1, 1))
    alignment.amplify(doubt.gain)
    match = _match([*readings, own], alignment.image) if doubt.noise > BLANK else 0.0
    return Estimate(alignment, match, doubt), dissenting


def _worse(first: Estimate, second: Estimate) -> Estimate:
    """Let the second decide if it is surely more warped, and keep how far apart the two fields lie."""
    first_mm, second_mm = (each.alignment.local_warp().p95_mm for each in (first, second))
    worse = second if second_mm - second.doubt.uncertainty_mm(second_mm) > WORSE * first_mm else first
    difference_mm = first.alignment.field_mm[0] - second.alignment.field_mm[0]
    apart_mm = first.alignment.p95((difference_mm - first.alignment.mean(difference_mm)).abs())
    apart_mm = max(apart_mm, first.doubt.disagreement_mm or 0)
    return replace(worse, doubt=replace(worse.doubt, disagreement_mm=apart_mm))


def _match(readings: Sequence[Reading], image: DwiImage) -> float:
    mismatch = torch.cat([reading.mismatch for reading in readings]).mean()
    return float(1 - (mismatch + SUSPICION[image.contrast]).sigmoid())


def _iterate(network: WarpNetwork, alignment: Alignment, mirrors: Sequence[Mirror]) -> Reading:
    for mirror in mirrors:
        reading = _read(network, alignment, mirror, rough=True)
        alignment.advance(reading.residual_mm[0])
    return reading


def _read(network: WarpNetwork, alignment: Alignment, mirror: Mirror, *, rough: bool) -> Reading:
    """Ask the network what is left, in a mirror. A `rough` reading may run at lower precision."""
    inputs = alignment.inputs().flip(mirror)
    if -1 in mirror:
        inputs[5].neg_()  # the shift so far
    with autocast(inputs.device) if rough else nullcontext():
        reading = network(inputs[None])
    residual_mm = reading.residual_mm.flip(mirror)
    for dimension in mirror:
        residual_mm[:, -1 - dimension].neg_()
    return replace(reading, residual_mm=residual_mm, error_mm=reading.error_mm.flip(mirror))


def _warp_across_mm(alignment: Alignment, reading: Reading) -> Tensor:
    across = reading.residual_mm[0, 1:]
    return (across - alignment.rigid_part(across))[0]
