"""What the T2's network found, as figures for the whole gland. Knowing them needs no torch."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from prostate_qc.imaging.volume import Array

LONE_SLICE = 0.55  # one ruined slice among sound ones counts this much: enough for a look, not for a rescan
KINDS = ("motion", "ghosts", "wrap")
CLEAR_ECHO = (0.05, 0.12)  # sound scans read up to 0.03
ECHO_BEYOND_MOTION = (0.2, 0.4)  # the shots of a moving patient leave copies of up to about 0.2
ARTEFACT_PER_ECHO = 0.3  # about what a ghost leaves over a gland


class Finding(NamedTuple):
    """A figure, and the slice that shows it best."""

    value: float
    slice: int


class Echo(NamedTuple):
    """A shifted copy of a slice: its share of the slice's brightness, and its shift in fields of view."""

    brightness: float
    shift: float


ALIAS = Echo(0.48, 0.3)  # so bright and far a copy is a field of view too small, not an unsteady signal


@dataclass(frozen=True)
class Damage:
    """`artefact` and `noise` are shares of the gland's signal. `kinds` holds the artefact's likelihoods."""

    artefact: Finding
    noise: Finding
    blur_mm: Finding
    kinds: dict[str, float]

    def artefact_by_kind(self, echo: Echo) -> dict[str, float]:
        """Give the artefact whole to its likeliest kind, and to the others in proportion.

        The network sees too little of a slice to tell a copy of it from tissue that is folded in, and misses
        a copy that falls beside the gland. The slice's `echo` settles both.
        """
        motion, ghosts, wrap = (self.kinds[kind] for kind in KINDS)
        overlay = ghosts + wrap + np.interp(echo.brightness, ECHO_BEYOND_MOTION, (0, 2)) * (1 - motion)
        is_alias = echo.brightness >= ALIAS.brightness and echo.shift >= ALIAS.shift
        is_ghost = 0 if is_alias else np.interp(echo.brightness, CLEAR_ECHO, (0, 1))
        odds = np.array([motion, is_ghost * overlay, (1 - is_ghost) * overlay])
        size = max(self.artefact.value, ARTEFACT_PER_ECHO * echo.brightness)
        return dict(zip(KINDS, (size * (odds / odds.max()) ** 2).tolist(), strict=True))


def over_the_gland(values: Array, slices: list[int]) -> Finding:
    """Sum up a figure that each slice has: the level that a third of them reach, or most of the worst."""
    value = max(np.quantile(values, 2 / 3), LONE_SLICE * values.max())
    telling = np.flatnonzero(~(values < 0.9 * value))
    nearest_middle = telling[np.abs(telling - (len(values) - 1) / 2).argmin()]
    return Finding(float(value), slices[nearest_middle])
