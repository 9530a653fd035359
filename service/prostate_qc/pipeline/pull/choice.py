"""Which listed studies are prostate exams, and which of their series to move. Only names are known so far."""

from collections.abc import Sequence

from prostate_qc.dicom import roles
from prostate_qc.dicom.anatomy import names_distant_part, names_pelvis, names_prostate
from prostate_qc.pipeline.pull.search import ListedSeries, ListedStudy
from prostate_qc.results import Role
from prostate_qc.settings import RoleRule

_DIFFUSION_PRODUCT = roles.words(r"focus|zoomit|muse|iris|trace|[sc]_?b\d{3}")
_OTHER_SEQUENCE = roles.words(
    r"[tт]1|dce|dyn|perf|twist|vibe|lava|thrive|disco|grasp|dixon|tfl|fl3d|pd(?![a-z])"
    r"|ktrans|spectro|csi|phoenix"
)


def is_worth_a_look(study: ListedStudy, pattern: str | None) -> bool:
    """Tell from its description whether a study may be a prostate exam. A user's `pattern` settles it."""
    text = study.description
    if pattern:
        return roles.fits(text, pattern)
    return names_prostate(text) or names_pelvis(text) or not names_distant_part(text)


def is_prostate_exam(study: ListedStudy, series: Sequence[ListedSeries]) -> bool:
    """Tell whether a study, or any of its series, names the prostate."""
    names = (f"{each.description} {each.protocol_name} {each.body_part}" for each in series)
    return any(map(names_prostate, [study.description, *names]))


def series_to_move(series: Sequence[ListedSeries], rules: Sequence[RoleRule]) -> list[ListedSeries]:
    """Choose the diffusion series and then the T2s, so that each exam is assessed once, when it is whole.

    Series whose names say nothing go too where the T2 or the DWI may be among them. Empty if one is lacking.
    """
    by_role: dict[Role | None, list[ListedSeries]] = {role: [] for role in (*Role, None)}
    for each in series:
        by_role[_role(each, rules)].append(each)
    diffusion = by_role[Role.DWI] + by_role[Role.ADC] + by_role[Role.CALCULATED_DWI]
    unknown = [] if by_role[Role.T2] and by_role[Role.DWI] else by_role[None]
    if len(unknown) < (not diffusion) + (not by_role[Role.T2]):
        return []
    return diffusion + unknown + by_role[Role.T2]


def _role(series: ListedSeries, rules: Sequence[RoleRule]) -> Role | None:
    if series.modality not in ("MR", ""):
        return Role.OTHER
    name = series.description or series.protocol_name
    if ruled := roles.role_by_name([name, series.protocol_name], rules):
        return ruled
    for role, pattern in [
        (Role.OTHER, roles.LOCALIZER_NAME),
        (Role.OTHER, roles.RENDERING_NAME),
        (Role.OTHER, roles.TENSOR_NAME),
        (Role.ADC, roles.ADC_NAME),
        (Role.DWI, roles.DIFFUSION_NAME),
        (Role.T2, roles.T2_NAME),
        (Role.OTHER, _OTHER_SEQUENCE),
        (Role.DWI, _DIFFUSION_PRODUCT),
    ]:
        if pattern.search(name):
            return role
    return None
