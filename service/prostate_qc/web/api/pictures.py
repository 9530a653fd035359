"""REST: an assessment's pictures, and the slices behind the study view."""

import asyncio
from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Depends, HTTPException, Query, Response
from PIL import Image
from pydantic import BaseModel, Field
from starlette.concurrency import run_in_threadpool

from prostate_qc.assess.prototypes import DISTORTION
from prostate_qc.imaging import pictures
from prostate_qc.imaging.maps import Maps
from prostate_qc.imaging.pair import Pair
from prostate_qc.imaging.sections import SIDE_PX, Pixels, Sections, png
from prostate_qc.imaging.volume import Array, Volume
from prostate_qc.pipeline.jobs import requests
from prostate_qc.results import DwiVerdict
from prostate_qc.site.prototype_sets import active_sets
from prostate_qc.store import scanners
from prostate_qc.store.blinding import Sight
from prostate_qc.store.scanners import ScannerProfile
from prostate_qc.store.tables import Assessment
from prostate_qc.web.access import Technologist
from prostate_qc.web.context import Ctx
from prostate_qc.web.fields import Text, problems
from prostate_qc.web.lookup import find_assessment
from prostate_qc.web.read_audit import Views

GRAD_CAM_POLL_S = 0.05
PNG: dict[str, Any] = {"response_class": Response, "responses": {200: {"content": {"image/png": {}}}}}
GRAD_CAM = PNG | {"responses": PNG["responses"] | problems({504: "Not ready within `wait`; ask again"})}

router = APIRouter(
    prefix="/api/v1/assessments/{assessment_id}",
    tags=["pictures"],
    responses=problems(
        {404: "No such assessment, or it has no such picture", 410: "Its pixels were deleted"}
    ),
)


class Layer(StrEnum):
    T2 = "t2"
    DWI = "dwi"
    HIGH_B = "high_b"
    UNWARPED = "unwarped"
    WARP = "warp"


class Slice(BaseModel):
    warp_mm: float | None = Field(description="95th percentile of the local warp over this slice's gland")
    t2_outline: str = Field(description="SVG path data, in pixels")
    dwi_outline: str


class Stack(BaseModel):
    side_px: int
    pixel_mm: float
    images_used: str
    high_b: float
    has_maps: bool = Field(description="False without a measurement, and in shadow mode")
    worst: int = Field(description="The index of the worst slice")
    slices: list[Slice] = Field(description="From feet to head")


@dataclass(frozen=True)
class Shown:
    """As much of an assessment as the caller may see."""

    assessment: Assessment
    scanner: ScannerProfile
    pair: Pair
    maps: Maps | None
    finding: DwiVerdict

    def sections(self) -> Sections:
        return Sections(self.pair, self.maps)

    def needed_maps(self) -> Maps:
        if self.maps is None:
            raise HTTPException(404, "This assessment shows no measurement.")
        return self.maps


def _shown(caller: Technologist, store: Ctx, views: Views, assessment_id: Text) -> Shown:
    with store.read() as session:
        assessment = find_assessment(session, assessment_id)
        scanner = scanners.profile(session, assessment.study.scanner)
        blind = not Sight.of(session, caller).sees(assessment.study)
    pair = store.files.pair(assessment)
    if pair is None and not assessment.has_pixels:
        raise HTTPException(410, "The images were deleted at the end of their retention.")
    if pair is None:
        raise HTTPException(404, "This assessment has no pair of images to show.")
    views.note(caller.name, "viewed_images", [assessment.study.study_uid])
    if blind:
        return Shown(assessment, scanner, pair, None, DwiVerdict())
    finding = assessment.verdict or DwiVerdict()
    return Shown(assessment, scanner, pair, pictures.trusted(store.files.maps(assessment), finding), finding)


Visible = Annotated[Shown, Depends(_shown)]


async def _grad_cam(
    shown: Visible,
    store: Ctx,
    task: Annotated[Text, Query(description="One of the assessment's `prototypes`")] = DISTORTION,
    wait: Annotated[float, Query(ge=0, le=300, description="Seconds to wait for the inference worker")] = 30,
) -> Volume:
    def request() -> str:
        with store.read() as session:
            prototypes = active_sets(store, session, shown.scanner.name).get(task)
        if prototypes is None:
            raise HTTPException(404, "No prototype set is active for this task.")
        if store.files.grad_cam(shown.assessment, prototypes.version) is None:
            with store.write() as session:
                requests.request_grad_cam(session, find_assessment(session, shown.assessment.id), prototypes)
        return prototypes.version

    shown.needed_maps()
    deadline = asyncio.get_running_loop().time() + wait
    version = await run_in_threadpool(request)
    while (cam := await run_in_threadpool(store.files.grad_cam, shown.assessment, version)) is None:
        if asyncio.get_running_loop().time() >= deadline:
            raise HTTPException(504, "Grad-CAM is queued behind live exams. Ask again shortly.")
        await asyncio.sleep(GRAD_CAM_POLL_S)
    return cam


GradCam = Annotated[Volume, Depends(_grad_cam)]


@router.get("/overlay.png", **PNG)
def overlay(shown: Visible) -> Response:
    """The verdict above the worst slice: T2 and DWI with both outlines, and the warp in mm."""
    return _png(pictures.overlay(shown.pair, shown.maps, shown.finding, validated=shown.scanner.validated))


@router.get("/worst-slice.png", **PNG)
def worst_slice(shown: Visible) -> Response:
    """The same panels without the verdict."""
    return _png(pictures.worst_slice(shown.sections()))


@router.get("/grad-cam.png", **GRAD_CAM)
def grad_cam(shown: Visible, cam: GradCam) -> Response:
    """Where the prototypical network looked, on the worst slice. It is computed at the first request."""
    return _png(pictures.grad_cam_slice(shown.sections(), cam))


@router.get("/slices")
def read_slices(shown: Visible) -> Stack:
    """The scale of the layers below, and each slice's outlines and warp."""
    sections, maps = shown.sections(), shown.maps
    empty: list[list[Array]] = [[]] * sections.grid.shape[0]
    t2, dwi = (
        (sections.outlines(maps.t2_gland), sections.outlines(maps.dwi_gland)) if maps else (empty, empty)
    )
    return Stack(
        side_px=SIDE_PX,
        pixel_mm=sections.pixel_mm,
        images_used=shown.pair.images_used,
        high_b=shown.pair.high_b,
        has_maps=maps is not None,
        worst=sections.worst,
        slices=[
            Slice(warp_mm=warp, t2_outline=_path(on_t2), dwi_outline=_path(on_dwi))
            for warp, on_t2, on_dwi in zip(sections.warp_mm, t2, dwi, strict=True)
        ],
    )


@router.get("/layers/grad_cam.png", **GRAD_CAM)
def grad_cam_layer(shown: Visible, cam: GradCam) -> Response:
    """Grad-CAM as a transparent layer."""
    return _column(shown.sections().heat(cam))


@router.get("/layers/{layer}.png", **PNG)
def read_layer(shown: Visible, layer: Layer) -> Response:
    """All slices of one image in a column. `warp` is transparent; `unwarped` is not for diagnosis."""
    sections, pair = shown.sections(), shown.pair
    if layer is Layer.WARP:
        return _column(sections.warp(shown.needed_maps()))
    if layer is Layer.UNWARPED:
        return _column(sections.grey(shown.needed_maps().unwarped))
    return _column(sections.grey({Layer.T2: pair.t2, Layer.DWI: pair.low, Layer.HIGH_B: pair.high}[layer]))


def _path(lines: list[Array]) -> str:
    return "".join("M" + " ".join(f"{x:.1f},{y:.1f}" for x, y in [*line[::3], line[-1]]) for line in lines)


def _column(slices: Pixels) -> Response:
    return _png(Image.fromarray(np.concatenate(slices)))


def _png(image: Image.Image) -> Response:
    return Response(png(image), media_type="image/png")
