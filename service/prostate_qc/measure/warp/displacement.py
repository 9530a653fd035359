"""The displacement between a T2 and a DWI: unwarp by the estimate, ask the network what is left, repeat."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass

import torch
from torch import Tensor

from prostate_qc.measure.device import autocast
from prostate_qc.measure.warp.alignment import Alignment
from prostate_qc.measure.warp.network import Reading, WarpNetwork

Mirror = tuple[int, ...]  # the dimensions to flip: −1 is along the phase axis and −2 across it
OPENING: tuple[Sequence[Mirror], ...] = ([()], [(-1, -2)])
CLOSING: tuple[Sequence[Mirror], ...] = ([(-1,)], [(-2,)], [(), (-1, -2)])


@dataclass(frozen=True)
class Estimate:
    """`uncertainty_mm` is the expected error in the gland's least certain twentieth."""

    alignment: Alignment
    uncertainty_mm: float
    match: float


def estimate(network: WarpNetwork, candidates: Sequence[Alignment]) -> Estimate:
    """`candidates` has one alignment per possible phase axis. The right one leaves no warp across itself."""
    leftovers = [_warp_across_mm(each, _iterate(network, each, OPENING, rough=True)) for each in candidates]
    alignment = candidates[int(torch.stack(leftovers).argmin())] if len(candidates) > 1 else candidates[0]
    reading = _iterate(network, alignment, CLOSING, rough=False)
    doubt_mm = reading.error_mm.mean(0) + reading.residual_mm[:, 0].mean(0).abs()
    return Estimate(
        alignment=alignment,
        uncertainty_mm=float(doubt_mm[alignment.gland > 0.5].quantile(0.95)),
        match=float(1 - reading.mismatch.mean().sigmoid()),
    )


def _iterate(
    network: WarpNetwork, alignment: Alignment, rounds: Sequence[Sequence[Mirror]], *, rough: bool
) -> Reading:
    """Each round sees the pair in other mirrors, so that the network's leanings cancel.

    `rough` rounds may run at lower precision, since the later ones correct them.
    """
    for mirrors in rounds:
        inputs = alignment.inputs()
        with autocast(inputs.device) if rough else nullcontext():
            reading = _read(network, inputs, mirrors)
        alignment.advance(reading.residual_mm.mean(0))
    return reading


def _read(network: WarpNetwork, inputs: Tensor, mirrors: Sequence[Mirror]) -> Reading:
    batch = torch.stack([inputs.flip(mirror) for mirror in mirrors])
    for view, mirror in zip(batch, mirrors, strict=True):
        if -1 in mirror:
            view[5].neg_()  # the shift so far
    reading = network(batch)
    for residual, error, mirror in zip(reading.residual_mm, reading.error_mm, mirrors, strict=True):
        residual.copy_(residual.flip(mirror))
        error.copy_(error.flip(mirror))
        for dimension in mirror:
            residual[-1 - dimension].neg_()
    return reading


def _warp_across_mm(alignment: Alignment, reading: Reading) -> Tensor:
    across = reading.residual_mm.mean(0)[1:]
    return alignment.mean((across - alignment.rigid_part(across))[0].square()).sqrt()
