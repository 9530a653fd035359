"""REST: the pictures of a T2's or a DWI's assessment, and the slices behind the study view."""

import asyncio
from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Depends, HTTPException, Path, Query, Response
from PIL import Image
from pydantic import BaseModel, Field
from starlette.concurrency import run_in_threadpool

from prostate_qc.assess.prototypes import DISTORTION
from prostate_qc.imaging import pictures
from prostate_qc.imaging.focus import Focus
from prostate_qc.imaging.gallery import Titled
from prostate_qc.imaging.panel import ring_mm
from prostate_qc.imaging.sections import SIDE_PX, Pixels, number_at, png, to_pixel
from prostate_qc.imaging.volume import Array, Volume
from prostate_qc.pipeline.jobs import requests
from prostate_qc.results import CheckResult, CheckStatus
from prostate_qc.site.criteria import active_sets
from prostate_qc.store.tables import Assessment
from prostate_qc.web.context import Ctx
from prostate_qc.web.fields import Text, problems
from prostate_qc.web.lookup import find_assessment
from prostate_qc.web.shown import Shown, Visible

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


class Slice(BaseModel):
    warp_mm: float | None = Field(description="95th percentile of the local warp over this slice's gland")
    t2_outline: str = Field(description="SVG path data, in pixels")
    dwi_outline: str
    numbers: dict[str, int | None] = Field(description="By layer, the console's number of this image")


class Mark(BaseModel):
    """Where a check found something."""

    code: str
    layer: str
    slice: int
    centre_px: tuple[float, float]
    radius_px: float | None = Field(description="Null for the whole slice")


class Stack(BaseModel):
    side_px: int
    pixel_mm: float
    close_px: float = Field(description="The side of the middle square that shows the gland well")
    images_used: str | None = Field(description="Null for a T2, as is `high_b`")
    high_b: float | None
    has_maps: bool = Field(description="False without a measurement, and in shadow mode")
    titles: dict[str, str] = Field(description="Of each grey layer. They say which images were calculated")
    worst: int = Field(description="The index of the slice with the fault, else of the most warped one")
    worst_layer: str
    marks: list[Mark]
    slices: list[Slice] = Field(description="From feet to head")


async def _grad_cam(
    shown: Visible,
    store: Ctx,
    task: Annotated[Text, Query(description="One of the assessment's `prototypes`")] = DISTORTION,
    wait: Annotated[float, Query(ge=0, le=300, description="Seconds to wait for the inference worker")] = 30,
) -> Volume:
    def request() -> tuple[Assessment, str]:
        with store.read() as session:
            assessment = find_assessment(session, shown.assessment.id)
            if (prototypes := active_sets(store, session, shown.scanner).get(task)) is None:
                raise HTTPException(404, "No prototype set is active for this task.")
            is_ready = store.files.grad_cam(assessment, prototypes.version) is not None
        if not is_ready:
            with store.write() as session:
                requests.request_grad_cam(session, find_assessment(session, assessment.id), prototypes)
        return assessment, prototypes.version

    shown.needed_maps()
    deadline = asyncio.get_running_loop().time() + wait
    wanted = await run_in_threadpool(request)
    while (cam := await run_in_threadpool(store.files.grad_cam, *wanted)) is None:
        if asyncio.get_running_loop().time() >= deadline:
            raise HTTPException(504, "Grad-CAM is queued behind live exams. Ask again shortly.")
        await asyncio.sleep(GRAD_CAM_POLL_S)
    return cam


GradCam = Annotated[Volume, Depends(_grad_cam)]


@router.get("/overlay.png", **PNG)
def overlay(shown: Visible) -> Response:
    """The verdict and its figure, above the image and the slice where the fault is."""
    return _png(pictures.overlay(shown.gallery, shown.verdict, shown.validated, shown.numbering))


@router.get("/worst-slice.png", **PNG)
def worst_slice(
    shown: Visible, columns: Annotated[int | None, Query(ge=1, description="Panels in a row")] = None
) -> Response:
    """The same panels without the verdict."""
    return _png(
        pictures.side_by_side(pictures.panels(shown.gallery, shown.verdict, shown.numbering), columns)
    )


@router.get("/grad-cam.png", **GRAD_CAM)
def grad_cam(shown: Visible, cam: GradCam) -> Response:
    """Where the prototypical network looked, on the worst slice. It is computed at the first request."""
    return _png(pictures.side_by_side(pictures.grad_cam_panels(shown.gallery, cam)))


@router.get("/slices")
def read_slices(shown: Visible) -> Stack:
    """The layers below with their scale, where the faults are, and each slice's outlines and warp."""
    sections, gallery = shown.sections, shown.gallery
    pair, focus = gallery.pair, Focus(sections, shown.verdict)
    on_t2 = sections.outlines(gallery.gland)
    on_dwi = sections.outlines(gallery.maps.dwi_gland if gallery.maps else None)
    found = [each for each in shown.verdict.checks if each.step or each.status is not CheckStatus.PASS]
    return Stack(
        side_px=SIDE_PX,
        pixel_mm=sections.pixel_mm,
        close_px=sections.close_field_mm / sections.pixel_mm,
        images_used=pair.images_used if pair else None,
        high_b=pair.high_b if pair else None,
        has_maps=gallery.maps is not None,
        titles={name: image.title for name, image in shown.layers.items()},
        worst=sections.nearest(focus.point_mm),
        worst_layer=_layer_of(shown, focus.image),
        marks=[_mark(shown, check) for check in found if check.place],
        slices=[
            Slice(
                warp_mm=warp_mm,
                t2_outline=_path(on_t2[index]),
                dwi_outline=_path(on_dwi[index]),
                numbers={
                    name: number_at(image, sections.middle_mm(index), shown.numbering)
                    for name, image in shown.layers.items()
                },
            )
            for index, warp_mm in enumerate(sections.warp_mm)
        ],
    )


@router.get("/layers/grad_cam.png", **GRAD_CAM)
def grad_cam_layer(shown: Visible, cam: GradCam) -> Response:
    """Grad-CAM as a transparent layer."""
    return _column(shown.sections.heat(cam))


@router.get("/layers/{layer}.png", **PNG)
def read_layer(
    shown: Visible, layer: Annotated[Text, Path(description="`warp`, or a name from the slices' `titles`")]
) -> Response:
    """All slices of one image in a column. `warp` is transparent; `unwarped` is not for diagnosis."""
    if layer == "warp":
        return _column(shown.sections.warp(shown.needed_maps()))
    if layer not in shown.layers:
        raise HTTPException(404, f"This assessment has no such layer. It has {', '.join(shown.layers)}.")
    return _column(shown.sections.grey(shown.layers[layer].volume))


def _mark(shown: Shown, check: CheckResult) -> Mark:
    sections, focus = shown.sections, Focus(shown.sections, shown.verdict, check)
    radius_mm = check.place.radius_mm if check.place else None
    return Mark(
        code=check.code,
        layer=_layer_of(shown, focus.image),
        slice=sections.nearest(focus.point_mm),
        centre_px=to_pixel(sections.grid, focus.point_mm).tolist(),
        radius_px=None if radius_mm is None else ring_mm(radius_mm) / sections.pixel_mm,
    )


def _layer_of(shown: Shown, image: Titled) -> str:
    return next(name for name, each in shown.layers.items() if each is image)


def _path(lines: list[Array]) -> str:
    return "".join("M" + " ".join(f"{x:.1f},{y:.1f}" for x, y in [*line[::3], line[-1]]) for line in lines)


def _column(slices: Pixels) -> Response:
    return _png(Image.fromarray(np.concatenate(slices)))


def _png(image: Image.Image) -> Response:
    return Response(png(image), media_type="image/png")
