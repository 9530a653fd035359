"""The workers' steps in one process, for `assess`: load, prepare, find the gland, measure, judge."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from prostate_qc.assess.criteria import Criteria, default_criteria
from prostate_qc.assess.policy import cannot_assess, judge
from prostate_qc.dicom.load import Read, load_diffusion, load_volume
from prostate_qc.errors import UnusableImage
from prostate_qc.imaging.diffusion import Diffusion
from prostate_qc.imaging.files import write_field, write_mask
from prostate_qc.imaging.maps import Maps
from prostate_qc.imaging.pair import Pair, prepare_pair, prepare_t2
from prostate_qc.imaging.volume import Grid, Volume
from prostate_qc.measure.bundle import DEFAULT_BUNDLE
from prostate_qc.plan.attempts import Attempt
from prostate_qc.results import Finding, Note
from prostate_qc.settings import Settings

if TYPE_CHECKING:
    from prostate_qc.measure.models import Models

EXPORTS = ("overlay.png", "t2_gland.nii.gz", "dwi_gland.nii.gz", "displacement.nii.gz")


@dataclass(frozen=True)
class Examination:
    """A finding, with as much as was made on the way to it."""

    finding: Finding
    pair: Pair | None = None
    maps: Maps | None = None

    def export(self, folder: Path, t2_grid: Grid) -> None:
        """Nothing is left of an earlier run that could pass for this one's."""
        from prostate_qc.imaging.pictures import overlay_png

        overlay, t2_gland, dwi_gland, displacement = paths = [folder / name for name in EXPORTS]
        for path in paths:
            path.unlink(missing_ok=True)
        if self.pair:
            folder.mkdir(parents=True, exist_ok=True)
            overlay.write_bytes(overlay_png(self.pair, self.maps, self.finding))
        if self.maps:
            write_mask(self.maps.t2_gland, t2_grid, t2_gland)
            write_mask(self.maps.dwi_gland, t2_grid, dwi_gland)
            write_field(self.maps.displacement, t2_grid, displacement)


class Examiner:
    """Loads the models when they are first needed, and segments a T2 once for all its attempts."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._bundle = settings.bundle or DEFAULT_BUNDLE
        self._gland: dict[str, Volume] = {}

    @cached_property
    def models(self) -> "Models":
        from prostate_qc.measure.models import Models

        return Models(self._bundle, self._settings.device)

    @cached_property
    def criteria(self) -> Criteria:
        return default_criteria(self._bundle, self._settings.limits)

    def attempt(self, attempt: Attempt, read: Read) -> Examination:
        t2 = attempt.t2
        assert t2 is not None

        def pair() -> Pair:
            volume, dwi = prepare_t2(load_volume(t2.stack, read)), load_diffusion(attempt.images, read)
            return prepare_pair(volume, dwi, same_frame=attempt.same_frame)

        return self._examine(pair, t2.fingerprint, attempt.acquisition.faults)

    def volumes(self, t2: Volume, dwi: Diffusion) -> Examination:
        self.forget()
        return self._examine(lambda: prepare_pair(prepare_t2(t2), dwi), "", [])

    def forget(self) -> None:
        """Segment the next T2 even if it is the last one again."""
        self._gland.clear()

    def _examine(self, prepare: Callable[[], Pair], t2_name: str, faults: list[Note]) -> Examination:
        pair = None
        try:
            pair = prepare()
            if t2_name not in self._gland:
                self._gland = {t2_name: self.models.find_gland(pair.t2)}
            measurements, maps = self.models.measure(pair, self._gland[t2_name])
        except UnusableImage as error:
            return Examination(cannot_assess(Note(code=error.code, text=str(error))), pair)
        return Examination(judge(measurements, faults, self.criteria), pair, maps)
