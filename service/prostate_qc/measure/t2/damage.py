"""What the T2's network found, as figures for the whole gland. Knowing them needs no torch."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from prostate_qc.imaging.volume import Array

LONE_SLICE = 0.55  # one ruined slice among sound ones counts this much: enough for a look, not for a rescan
KINDS = ("motion", "ghosts", "wrap")
CLEAR_ECHO = (0.05, 0.12)  # sound scans read up to 0.03
ECHO_BEYOND_MOTION = (0.2, 0.4)  # the shots of a moving patient leave copies of up to about 0.2
ALIAS = 0.7  # a copy nearly as bright as the image is a field of view too small, not an unsteady echo
ARTEFACT_PER_ECHO = 0.3  # the median on simulated ghosts


class Finding(NamedTuple):
    """A figure, and the slice that shows it best."""

    value: float
    slice: int


@dataclass(frozen=True)
class Damage:
    """`artefact` and `noise` are shares of the gland's signal. `kinds` holds the artefact's likelihoods."""

    artefact: Finding
    noise: Finding
    blur_mm: Finding
    kinds: dict[str, float]

    def artefact_by_kind(self, echo: float) -> dict[str, float]:
        """Give the artefact whole to its likeliest kind, and to the others in proportion.

        `echo` is the brightness of a copy of the whole slice. The network sees too little of the slice to
        tell such a copy from tissue that is folded in, and misses one that falls beside the gland.
        """
        motion, ghosts, wrap = (self.kinds[kind] for kind in KINDS)
        is_copy = float(np.interp(echo, CLEAR_ECHO, (0, 1)))
        copy = ghosts + is_copy * wrap + float(np.interp(echo, ECHO_BEYOND_MOTION, (0, 2)))
        is_alias = echo >= ALIAS and wrap > ghosts
        odds = np.array([motion, (1 - is_alias) * (0.3 + 0.7 * is_copy) * copy, 0])
        odds[2] = (1 - is_copy) * (wrap + 0.7 * ghosts) + is_alias * copy
        size = max(self.artefact.value, ARTEFACT_PER_ECHO * echo)
        return dict(zip(KINDS, (size * (odds / odds.max()) ** 2).tolist(), strict=True))


def over_the_gland(values: Array, slices: list[int]) -> Finding:
    """Sum up a figure that each slice has: the level that a third of them reach, or most of the worst."""
    value = max(np.quantile(values, 2 / 3), LONE_SLICE * values.max())
    return Finding(float(value), slices[int(values.argmax())])
