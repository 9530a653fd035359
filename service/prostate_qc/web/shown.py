"""As much of an assessment's images and findings as a caller may see."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

from fastapi import Depends, HTTPException, Query

from prostate_qc.imaging.gallery import BY_US, Gallery, Titled
from prostate_qc.imaging.maps import Maps
from prostate_qc.imaging.sections import Numbering, Sections
from prostate_qc.pipeline.jobs.planning import paired
from prostate_qc.plan.numbering import console_numbers
from prostate_qc.results import DwiVerdict, Verdict
from prostate_qc.store.blinding import Sight
from prostate_qc.store.database import Store
from prostate_qc.store.tables import Assessment, T2Assessment
from prostate_qc.store.validations import is_validated
from prostate_qc.web.access import Technologist
from prostate_qc.web.context import Ctx
from prostate_qc.web.fields import Text
from prostate_qc.web.lookup import find_any_assessment
from prostate_qc.web.read_audit import Views

RETRY_SOON = {"Retry-After": "5"}  # a damaged cache takes some seconds to rebuild


@dataclass(frozen=True)
class Shown:
    """Where the verdict is hidden, `verdict` is empty and the gallery has no outline or map."""

    store: Store
    assessment: Assessment | T2Assessment
    scanner: str
    validated: bool
    gallery: Gallery
    verdict: Verdict

    @cached_property
    def sections(self) -> Sections:
        return Sections(self.gallery)

    @cached_property
    def layers(self) -> dict[str, Titled]:
        """The grey images, by the names in their addresses. Further b-values are `b400` and the like."""
        gallery = self.gallery
        known = {"t2": gallery.t2, "dwi": gallery.low, "high_b": gallery.high, "adc": gallery.adc}
        further = [
            image for image in gallery.sent.values() if all(image is not one for one in known.values())
        ]
        known |= {image.name.replace("=", "").replace(" ", "_"): image for image in further}
        if gallery.maps:
            known["unwarped"] = Titled("", f"Unwarped DWI, {BY_US}", gallery.maps.unwarped)
        return {name: image for name, image in known.items() if image}

    @cached_property
    def numbering(self) -> Numbering | None:
        """The console's numbers of the slices. They are unknown once other images have superseded these."""
        current, name = paired(self.store, self.assessment.study_id), self.assessment.id
        scan = current and (current.t2(name) or current.attempt(name))
        return console_numbers(scan) if scan else None

    def needed_maps(self) -> Maps:
        """Give the maps of the warp, or answer 404."""
        if self.gallery.maps is None:
            raise HTTPException(404, "This assessment shows no measurement.")
        return self.gallery.maps


def _shown(
    caller: Technologist,
    store: Ctx,
    views: Views,
    assessment_id: Text,
    plain: Annotated[bool, Query(description="Leave out all that was found, as shadow mode does")] = False,
) -> Shown:
    with store.read() as session:
        assessment = find_any_assessment(session, assessment_id)
        study, scan = assessment.study, assessment.scan
        is_seen = not plain and Sight.of(session, caller).sees(study)
        validated = is_validated(session, scan)
    verdict = (is_seen and assessment.verdict) or None
    gallery = _gallery(store, assessment, verdict)
    if gallery is None and not (assessment if isinstance(assessment, Assessment) else study).has_pixels:
        raise HTTPException(410, "The images were deleted at the end of their retention.")
    if gallery is None and assessment.verdict and assessment.verdict.model_version:
        raise HTTPException(503, "The images are being prepared again. Ask again shortly.", RETRY_SOON)
    if gallery is None:
        raise HTTPException(404, "This assessment has no images to show.")
    views.note(caller.name, "viewed_images", [study.study_uid])
    return Shown(store, assessment, scan.scanner, validated, gallery, verdict or Verdict())


def _gallery(store: Store, assessment: Assessment | T2Assessment, verdict: Verdict | None) -> Gallery | None:
    files = store.files
    if isinstance(assessment, T2Assessment):
        t2 = files.t2(assessment)
        return Gallery.of_t2(t2, files.gland(assessment) if verdict else None) if t2 else None
    if (pair := files.pair(assessment)) is None:
        return None
    if isinstance(verdict, DwiVerdict):
        return Gallery.of_pair(pair, files.maps(assessment), verdict)
    return Gallery.of_pair(pair)


Visible = Annotated[Shown, Depends(_shown)]
