"""What the checks of the diffusion images are given, and what they have in common."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from math import isclose
from typing import ClassVar

import numpy as np

from prostate_qc.checks.check import Check, NotJudged, Reading
from prostate_qc.checks.dwi.box import Box, binned
from prostate_qc.checks.dwi.image import ADC_UNITS, Image, Kind
from prostate_qc.checks.dwi.overlap import Overlap, between
from prostate_qc.imaging.adc import MOST_ADC, fitted_adc
from prostate_qc.imaging.diffusion import ADC, LOW_B, UNLABELLED, Diffusion, b_name
from prostate_qc.imaging.volume import Volume
from prostate_qc.results import Cause, CheckStatus, Note, Role, ScanProtocol

LEAST_GLAND_ML, LEAST_SLICES, LEAST_PIXELS = 2.0, 3, 6  # in the box; less holds nothing to measure
LEAST_B_STEP = 300.0  # s/mm² between two images, for their ratio to say more about diffusion than about noise
HIGHEST_ADC_B = 1050.0  # consoles fit up to a nominal b = 1000
LEAST_COVERED = 0.95  # of the gland that the first image holds
ALIKE = 0.1  # two images whose values differ by less than this share have the same fault

RECALCULATE = Note(
    code="recalculate_maps",
    text="first have the console calculate its maps again and send them, since that may be enough",
)


@dataclass(frozen=True, eq=False)
class DwiEvidence:
    """The images as they were `sent`, upright, with the T2 and the outline of its `gland`.

    Tissue at T2 point x appears in the DWI at x + `displacement`(x). Unless `is_matched`, that is only a
    guess. The T2's pixels only ever excuse what the DWI shows, so an unfit T2 puts no blame on it.
    `warp_cause` is what the warp looks like, and `unlabelled_b` the b-value that an unlabelled volume does.
    """

    sent: Diffusion
    t2: Volume
    gland: Volume
    displacement: Volume
    protocol: ScanProtocol
    is_matched: bool = True
    warp_cause: Cause = Cause.UNCLEAR
    unlabelled_b: float = 0.0

    @cached_property
    def _binned(self) -> dict[str, Volume]:
        return {name: binned(volume) for name, volume in self.sent.named().items()}

    @cached_property
    def _box(self) -> Box:
        return Box.of(next(iter(self._binned.values())).grid, self.t2, self.gland, self.displacement)

    @property
    def box(self) -> Box:
        """The box round the gland. Raises `NotJudged` if the scan holds too little of it."""
        depth, *sides = self._box.grid.shape
        gland_ml = np.count_nonzero(self._box.gland) * self._box.grid.voxel_ml
        if gland_ml < LEAST_GLAND_ML or depth < LEAST_SLICES or min(sides) < LEAST_PIXELS:
            raise NotJudged("The DWI holds too little of the gland for its images to be judged.")
        return self._box

    @cached_property
    def images(self) -> list[Image]:
        """Every image that covers the gland: the least weighted acquired one first, then the maps.

        Maps that were calculated from a blank image or from noise are left out: they would only confuse.
        """
        box, sent = self.box, self.sent
        kinds = {UNLABELLED: (Kind.UNLABELLED, self.unlabelled_b), ADC: (Kind.ADC, 0.0)}
        kinds |= {b_name(b): (Kind.ACQUIRED, b) for b in sent.acquired}
        kinds |= {b_name(b, calculated=True): (Kind.CALCULATED, b) for b in sent.calculated}

        images = [
            Image(name, *kinds[name], box.carried(volume), box)
            for name, volume in self._binned.items()
            if name not in self.short
        ]
        sources = [image for image in images if not image.is_map]
        return images if all(image.shows_anatomy for image in sources) else sources

    @cached_property
    def short(self) -> list[str]:
        """The names of the images that end inside the gland, as when only some slices have arrived."""
        return [
            name for name, each in self._binned.items() if self.box.share_within(each.grid) < LEAST_COVERED
        ]

    @property
    def anatomical(self) -> list[Image]:
        """The images that are neither blank nor noise. Raises `NotJudged` if there is none."""
        if images := [image for image in self.images if image.shows_anatomy]:
            return images
        raise NotJudged("No image of the DWI shows any anatomy.")

    @cached_property
    def acquired(self) -> list[Image]:
        """The acquired images that show anatomy, the least weighted first."""
        return [image for image in self.images if image.kind is Kind.ACQUIRED and image.shows_anatomy]

    @cached_property
    def fitted(self) -> list[Image]:
        """The acquired images that an ADC is fitted to, or none if they lie too close together."""
        usual = [image for image in self.acquired if image.b <= HIGHEST_ADC_B]
        for images, span in ((usual, 2 * LEAST_B_STEP), (self.acquired, LEAST_B_STEP)):
            if images and images[-1].b - images[0].b >= span:
                return images
        return []

    @cached_property
    def models(self) -> dict[Image, Image]:
        """For each map of the console's, the same map as it follows from the acquired images."""
        maps = [image for image in self.images if image.is_map]
        if not (maps and self.fitted):
            return {}
        top = self.fitted[-1]
        affine = self.box.grid.affine
        sources = {each.b: Volume(each.voxels * (each.scale / top.scale), affine) for each in self.fitted}
        adc = fitted_adc(sources).voxels

        def model(image: Image) -> Image:
            whole = np.zeros_like(image.whole)
            is_adc = image.kind is Kind.ADC
            whole[self.box.cut] = adc if is_adc else top.voxels * np.exp(-adc * (image.b - top.b))
            return replace(image, name="the acquired images", whole=whole)

        return {image: model(image) for image in maps}

    @cached_property
    def restored(self) -> list[Image]:
        """The image at b = 0, worked back from a scan that sent only an ADC map and a weighted image.

        It has the coils' shading and the true sharpness, which the maps' noise hides. It goes by the name of
        the weighted image, which the picture then shows.
        """
        adc = next((image for image in self.anatomical if image.kind is Kind.ADC), None)
        weighted = [image for image in self.anatomical if image.b > LOW_B]
        if self.fitted or not (adc and weighted):
            return []
        high = weighted[0]
        units = [unit for unit in ADC_UNITS if MOST_ADC / 10 < adc.level * adc.scale * unit < MOST_ADC]
        decays = (np.exp(np.clip(adc.whole * unit, 0, MOST_ADC) * high.b) for unit in units)
        return [replace(high, b=0, whole=high.whole * decay) for decay in decays]

    @cached_property
    def partners(self) -> dict[Image, Image]:
        """For each image that shows anatomy, but the first, the one that it should resemble most."""
        images = self.anatomical
        return {image: self.models.get(image) or before for before, image in pairwise(images)}

    @cached_property
    def overlaps(self) -> dict[Image, Overlap]:
        """How each image lies on its partner."""
        return {image: between(image, partner) for image, partner in self.partners.items()}


class DwiCheck(Check[DwiEvidence]):
    role = Role.DWI
    mimicked_by: ClassVar[tuple[str, ...]] = ()  # the codes of faults that raise this check's value too


class ImageCheck(DwiCheck):
    """A check that reads one image at a time, and reports the worst."""

    @abstractmethod
    def read(self, image: Image, evidence: DwiEvidence) -> Reading | None:
        """Measure one image. Return None where the check does not apply to it."""

    def subjects(self, evidence: DwiEvidence) -> Sequence[Image]:
        """Choose the images to read."""
        return evidence.anatomical

    def measure(self, evidence: DwiEvidence) -> Reading | None:
        """Read the images. The console's maps inherit the faults of acquired ones, so those come first."""
        images = self.subjects(evidence)[::-1]  # of equals, the most weighted is the one that is read
        acquired = self._worst([image for image in images if not image.is_map], evidence)
        if acquired and self.status_of(acquired.value, self.bounds) is CheckStatus.FAIL:
            return acquired
        maps = self._worst([image for image in images if image.is_map], evidence)
        if not (acquired and maps):
            return acquired or maps
        status = self.status_of(maps.value, self.bounds)
        if status in (CheckStatus.PASS, self.status_of(acquired.value, self.bounds)):
            return acquired
        is_own_fault = evidence.models and self.status_of(acquired.value, self.bounds) is CheckStatus.PASS
        return replace(maps, step=RECALCULATE) if is_own_fault else maps

    def _worst(self, images: Sequence[Image], evidence: DwiEvidence) -> Reading | None:
        """Pick the worst reading, or the first that fails about as badly."""
        if not (readings := [each for image in images if (each := self.read(image, evidence))]):
            return None
        worst = (max if self.worse_above else min)(readings, key=lambda reading: reading.value)
        failing = [each for each in readings if self.status_of(each.value, self.bounds) is CheckStatus.FAIL]
        return next((each for each in failing if isclose(each.value, worst.value, rel_tol=ALIKE)), worst)
