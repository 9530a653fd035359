"""Which series show some other part of the body. In doubt a series is kept: silence is the worse mistake."""

import re
from collections.abc import Sequence

import numpy as np

from prostate_qc.dicom.roles import words
from prostate_qc.dicom.series import Series, same_frame
from prostate_qc.results import Role

SMALL_FIELD_MM = 260
SAME_PLACE_MM = 100

_PROSTATE = re.compile(
    r"pr[oóô]sta+t|простат|предстат|προστ[αά]τ|stercz|eturauha|前立腺|前列腺|전립선|pi-?rads", re.I
)
_PELVIS = words(r"pelv|becken|bekken|bassin|bacino|miednic|таз|骨盤|盆腔|골반|abdomenpelvis")
_NEIGHBOURING = words(
    r"liver|kidney|pancrea|spleen|adrenal|mrcp|(l|s|ls)spine|lumbar|sacrum|leber|foie|h[ií]gado"
)
# Scanners take these from the coil or a default protocol, so they turn up in prostate exams too.
_VAGUE = words(r"spine|hips?(?![a-z])|heart")
_ABDOMEN = words(r"abd|addome")
_DISTANT = words(
    r"head(?!.?first)|brain|skull|neck|[ct]t?spine|orbit|pituitar|iac\b|tmj|jaw|face|sinus|carotid|circleofwillis"
    r"|breast|mamma|chest|thora|lung|cardi|shoulder|arm\b|humerus|elbow|forearm|wrist|hand\b|finger|thumb"
    r"|extremity|thigh|femur|leg\b|knee|calf|ankle|foot|toe\b"
    r"|kopf|sch[aä]e?del|hirn|knie|schulter|cr[aâá]ne|cerveau|c[eé]r[eé]br|genou|[eé]paule|rodilla|hombro"
    r"|encefal|ginocchio|spalla|hersen|schouder|голов|колен|頭部|头|颅|膝|뇌"
)
_DISTANT_COIL = words(r"head|knee|breast|shoulder|wrist|foot|ankle")


def elsewhere(study: Sequence[Series]) -> list[Series]:
    """Those that name another body part, unless they lie where a series that names the pelvis does."""
    pelvic = [series for series in study if series.stacks and _is_pelvic(series)]
    telling = [series for series in study if _is_telling(series)]
    return [
        series
        for series in study
        if not (series.ruled or _is_pelvic(series))
        and _names_other_part(series, telling)
        and not any(_same_place(series, other) for other in pelvic)
    ]


def names_prostate(text: str) -> bool:
    """Tell whether a description has the word for prostate in it, in any language that we know."""
    return bool(_PROSTATE.search(text))


def names_pelvis(text: str) -> bool:
    """Tell likewise whether a description names the pelvis."""
    return bool(_PELVIS.search(text))


def names_distant_part(text: str) -> bool:
    """Tell likewise whether a description names a part of the body that is far from the pelvis."""
    return bool(_DISTANT.search(text))


def _is_pelvic(series: Series) -> bool:
    header = series.header
    if _PROSTATE.search(header.body_part) or _PELVIS.search(header.body_part):
        return True
    return bool(_PROSTATE.search(header.series_description)) and not _DISTANT.search(header.body_part)


def _names_other_part(series: Series, telling: list[Series]) -> bool:
    header = series.header
    if _DISTANT.search(header.body_part):
        return True
    names = f"{header.study_description} {header.names}"
    if _PROSTATE.search(names) or _PELVIS.search(names):
        return False
    if _DISTANT.search(names) or _DISTANT_COIL.search(header.coil_name):
        return True
    names += f" {header.body_part}"
    if _NEIGHBOURING.search(names):
        return True
    needed = {Role.T2, Role.DWI} if _VAGUE.search(names) else {Role.T2} if _ABDOMEN.search(names) else set()
    return not needed <= {other.role for other in telling if needed and _same_place(series, other)}


def _is_telling(series: Series) -> bool:
    """Whether a prostate exam has such a series: a DWI, or a T2 with a small field of view."""
    small = series.role == Role.T2 and series.stack.grid.extent_mm[:2].max() <= SMALL_FIELD_MM
    return small or series.role == Role.DWI


def _same_place(series: Series, other: Series) -> bool:
    return (
        bool(series.stacks)
        and same_frame(series.header, other.header)
        and bool(np.linalg.norm(series.stack.grid.centre_mm - other.stack.grid.centre_mm) < SAME_PLACE_MM)
    )
