"""What the checks of a T2 are given."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

from prostate_qc.checks.check import Check, Reading
from prostate_qc.imaging.volume import Array, Volume
from prostate_qc.measure.t2.damage import Damage
from prostate_qc.measure.t2.spectrum import Spectra
from prostate_qc.measure.t2.surroundings import Pocket, Surroundings
from prostate_qc.measure.t2.view import View, as_magnitude, assumed_gland
from prostate_qc.results import Place, Role, ScanProtocol

if TYPE_CHECKING:
    from prostate_qc.measure.models import Models


@dataclass(frozen=True, eq=False)
class T2Evidence:
    """`image` is upright, on the pixels that were sent. `gland` is a probability, or None if none was found.

    What several checks need is measured once, when the first of them asks.
    """

    image: Volume
    gland: Volume | None
    protocol: ScanProtocol
    models: "Models"

    @cached_property
    def view(self) -> View:
        return View(as_magnitude(self.image), self.gland or assumed_gland(self.image))

    @cached_property
    def spectra(self) -> Spectra:
        return Spectra(self.view)

    @cached_property
    def surroundings(self) -> Surroundings:
        return Surroundings(self.view)

    @cached_property
    def damage(self) -> Damage:
        return self.models.read_t2(self.view)

    @cached_property
    def artefacts(self) -> dict[str, float]:
        """The share of the gland's signal that is false, by the kind of artefact."""
        return self.damage.artefact_by_kind(self.spectra.echo())

    @property
    def has_endorectal_coil(self) -> bool:
        return self.protocol.endorectal_coil or self.surroundings.has_endorectal_coil

    def on_slice(self, index: float | None = None) -> Place:
        """Point at one whole slice, or at the one through the middle of the gland."""
        return place_at(self.view.point_mm(round(self.view.centre[2]) if index is None else index))


def place_at(point_mm: Array, radius_mm: float | None = None) -> Place:
    """Name a point of the T2."""
    return Place(image="T2", point_mm=point_mm.tolist(), radius_mm=radius_mm)


def place_of(pocket: Pocket) -> Place | None:
    """Ring a pocket, as if it were a ball."""
    radius_mm = 4 + 10 * (3 * pocket.volume_ml / (4 * math.pi)) ** (1 / 3)
    return None if pocket.point_mm is None else place_at(pocket.point_mm, radius_mm)


class T2Check(Check[T2Evidence]):
    role = Role.T2
    mimics: ClassVar[tuple[str, ...]] = ()  # checks later in precedence that this fault may set off


class ArtefactCheck(T2Check):
    """One of the kinds of false detail that the network measures together."""

    kind: ClassVar[str]
    unit = "%"
    pi_qual = ("t2_artefacts", "t2_structures")

    def measure(self, evidence: T2Evidence) -> Reading:
        """Measure the false detail of this kind, as a percentage of the gland's signal."""
        return Reading(100 * evidence.artefacts[self.kind], evidence.on_slice(evidence.damage.artefact.slice))
