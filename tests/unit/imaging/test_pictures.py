import io

import numpy as np
import pytest
from PIL import Image, ImageColor

from prostate_qc.imaging.gallery import Gallery
from prostate_qc.imaging.panel import MARK_COLOUR, PANEL_PX
from prostate_qc.imaging.pictures import leading_figure, overlay_png, panels, t2_overlay_png, verdict_words
from prostate_qc.imaging.sections import SMALLEST_FIELD_MM
from prostate_qc.results import CheckResult, Displacement, DwiVerdict, Note, Place, Verdict
from tests.harness.balls import CENTRE, ball, ball_case, volume

PIXEL_MM = SMALLEST_FIELD_MM / PANEL_PX


def check(status="fail", **fields):
    return CheckResult(**{"code": "any", "status": status, "value": 15, "text": "Wrong."} | fields)


def pink(panel):
    """Where the panel is marked, as (row, column)."""
    return np.argwhere((np.array(panel.drawn())[..., :3] == ImageColor.getrgb(MARK_COLOUR)).all(axis=-1))


def test_a_void_is_ringed_on_its_own_image_and_slice():
    gland, hole_mm = ball(CENTRE, 20), CENTRE + np.array([8, 0, -6])
    case = ball_case(0, acquired={50: gland, 800: volume(gland.voxels - ball(hole_mm, 4).voxels)})
    place = Place(image="b=800", point_mm=hole_mm, radius_mm=4)
    verdict = DwiVerdict(recommendation="rescan", checks=[check(place=place)])
    t2, faulty, *_ = panels(Gallery.of_pair(*case, verdict), verdict)
    row, column = pink(faulty).mean(axis=0).astype(int)
    assert (np.array([row, column]) - PANEL_PX / 2) * PIXEL_MM == pytest.approx([0, 8], abs=1)
    assert faulty.drawn().getpixel((column, row))[0] < 30 < t2.drawn().getpixel((column, row))[0]


def test_a_shift_that_decided_is_drawn_to_scale_and_gives_the_figure():
    shifted = Displacement(local_p95_mm=1, bulk_shift_mm=15)
    verdict = DwiVerdict(recommendation="review", displacement=shifted, checks=[check("marginal", unit="mm")])
    arrow = pink(panels(Gallery.of_pair(*ball_case(15), verdict), verdict)[1])
    assert np.ptp(arrow[:, 0]) * PIXEL_MM == pytest.approx(15, abs=1.5)
    assert leading_figure(verdict).figure == "15.0 mm"


def test_gas_is_marked_on_a_t2_that_passed():
    pair, maps = ball_case()
    gas = Place(image="T2", point_mm=CENTRE + np.array([0, 30, 0]), radius_mm=8)
    advice = check("pass", place=gas, step=Note(code="gas", text="Let it pass."))
    verdict = Verdict(recommendation="accept", checks=[check("pass"), advice])
    assert pink(panels(Gallery.of_t2(pair.t2, maps.t2_gland), verdict)[0])[:, 0].min() > PANEL_PX / 2
    for data in (t2_overlay_png(pair.t2, None, verdict), overlay_png(pair, None, DwiVerdict())):
        picture = Image.open(io.BytesIO(data))
        assert (picture.format, picture.mode) == ("PNG", "RGB")


def test_an_accept_claims_no_more_than_was_judged():
    old = DwiVerdict(recommendation="accept", images_used="b=50")
    verdicts = [old, old.model_copy(update={"judged": "readability"}), Verdict(recommendation="accept")]
    assert list(map(verdict_words, verdicts)) == [
        "Distortion acceptable",
        "Images acceptable",
        "T2 acceptable",
    ]
