"""What a series is. The acquisition's attributes decide; its names count only where those leave it open."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from prostate_qc.dicom.header import Content, Header
from prostate_qc.dicom.stack import Slice
from prostate_qc.dicom.vendors import RESOLVE
from prostate_qc.imaging.diffusion import LOW_B
from prostate_qc.results import Role
from prostate_qc.settings import RoleRule

LEAST_B = 10  # smaller numbers come from other things, such as the name of a B1 map
T2_ECHO_TIME_MS = (55, 450)
MAX_T2_THICKNESS_MM = 6.0
MAX_3D_THICKNESS_MM = 2.0


def words(pattern: str) -> re.Pattern[str]:
    """Matches at the start of a word, in any letter case; digits and underscores part words."""
    return re.compile(rf"(?<![^\W\d_])(?:{pattern})", re.I)


DIFFUSION_NAME = words(
    rf"dwi|dti|diff|difu|dyfuz|{RESOLVE}|epi?_?dw|b[ =_-]?\d{{2,4}}(?!\d)|дифф|дви|拡散|弥散|扩散|확산"
)
ADC_NAME = re.compile(r"adc|apparent|aparente|(?<![a-z])cda(?![a-z])|икд|表观", re.I)
_EXPONENTIAL = words(r"e[ _-]?adc|exp(onent|\b|_|adc)")
RENDERING_NAME = words(r"(sub|mip|minip)(?![a-z])|subtra|soustr|sottra|sustra|fused|screen ?(save|shot)")
TENSOR_NAME = words(r"dti|tensor|mddw|tract")
_TENSOR_MAP = words(r"fa(?![a-z])|colfa|fractional|anisotrop")
_CALCULATED = re.compile(r"calc|synth|comput|berechn|magic|cdwi|(?<![a-z])(syn|c_?b\d)", re.I)
T2_NAME = words(r"[tт]2(?!\*|_?star|.?map)")
LOCALIZER_NAME = words(r"loc(?!a[^l])|scout|survey|rep[eé]rage")


def ruled_role(header: Header, rules: Sequence[RoleRule]) -> Role | None:
    """Give the role from the first of the site's rules that fits. A description outranks a protocol name.

    Derived maps inherit their source's protocol name, so it counts only for series that are no map.
    """
    is_map = any(frame.content != Content.MAGNITUDE for frame in header.frames[:1])
    return role_by_name([header.series_description] + [header.protocol_name] * (not is_map), rules)


def role_by_name(names: Sequence[str], rules: Sequence[RoleRule]) -> Role | None:
    """Find the first rule that fits the first of the names, or failing that the next."""
    return next((rule.role for name in names for rule in rules if fits(name, rule.description)), None)


def fits(name: str, pattern: str) -> bool:
    """Tell whether a name fits a user's pattern of `*` and `?`, in any letter case."""
    return fnmatchcase(name.casefold(), pattern.casefold().replace("[", "[[]"))


def role_of(slices: Sequence[Slice], content: Content) -> Role:
    """Give the role of a series whose main images are `slices`, which show `content`."""
    if content == Content.MAGNITUDE:
        return Role.DWI if _is_diffusion(slices) else Role.T2 if _is_t2(slices) else Role.OTHER
    if content == Content.CALCULATED and _is_diffusion(slices):
        return Role.CALCULATED_DWI
    return Role.ADC if content == Content.ADC else Role.OTHER


def content_of(slices: Sequence[Slice]) -> Content:
    """Tell what the slices of a series show, which all say the same of themselves."""
    header, stated = slices[0].header, slices[0].frame.content
    description = header.series_description
    added = description.replace(header.protocol_name, "")  # a site may call its protocol "DWI sub 2 mm"
    if header.technique.derived and RENDERING_NAME.search(added):
        return Content.OTHER
    content = _of_unmarked(slices) if stated == Content.MAGNITUDE else stated
    return Content.OTHER if content == Content.ADC and _EXPONENTIAL.search(description) else content


def _of_unmarked(slices: Sequence[Slice]) -> Content:
    """Maps may call themselves plain magnitude images, so go by the evidence of the whole series."""
    header = slices[0].header
    technique, description = header.technique, header.series_description
    b_values = {each.frame.b_value for each in slices if each.frame.b_value is not None}
    if technique.trace_of_acquired or any(each.frame.gradient for each in slices if not technique.derived):
        return Content.MAGNITUDE
    if min(b_values, default=LOW_B + 1) <= LOW_B and (len(b_values) > 1 or not technique.derived):
        return Content.MAGNITUDE
    diffusion = _is_diffusion(slices)
    if diffusion and _CALCULATED.search(description) and not ADC_NAME.search(description):
        return Content.CALCULATED if technique.derived or b_values else Content.MAGNITUDE
    if _volumes(slices) > 1 or not (diffusion or technique.derived):
        return Content.MAGNITUDE
    if diffusion and _EXPONENTIAL.search(description):
        return Content.OTHER
    if ADC_NAME.search(description) and (technique.derived or not b_values):
        return Content.ADC
    if _TENSOR_MAP.search(description) and technique.derived and not T2_NAME.search(description):
        return Content.TENSOR_MAP
    # GE's maps say only that they were processed, and keep the b-value of their source.
    if technique.processed and diffusion and not DIFFUSION_NAME.search(description):
        return Content.ADC
    return Content.MAGNITUDE


def _volumes(slices: Sequence[Slice]) -> float:
    return len(slices) / len({each.frame.position_mm for each in slices})


def _is_diffusion(slices: Sequence[Slice]) -> bool:
    header = slices[0].header
    technique = header.technique
    b_values = {each.frame.b_value for each in slices}
    if technique.diffusion or any((b_value or 0) >= LEAST_B for b_value in b_values):
        return True
    if technique.echo_planar and (_volumes(slices) > 1 or not T2_NAME.search(header.series_description)):
        return technique.spin_echo or not technique.gradient_echo or bool(DIFFUSION_NAME.search(header.names))
    # Philips states b = 0 for every sequence, and calls its diffusion SE: a T2 has far finer pixels.
    coarse = min(header.pixel_mm) > 1.1 and not technique.gradient_echo and not T2_NAME.search(header.names)
    named = bool(DIFFUSION_NAME.search(header.series_description)) and not T2_NAME.search(
        header.series_description
    )
    return (coarse and 0 in b_values and not _is_thick(header)) or (named and _volumes(slices) > 1)


def _is_thick(header: Header) -> bool:
    return (header.technique.thickness_mm or 0) > MAX_T2_THICKNESS_MM


def _is_t2(slices: Sequence[Slice]) -> bool:
    header = slices[0].header
    technique = header.technique
    thickness_mm = technique.thickness_mm or technique.slice_spacing_mm or 0
    a, b, c, d, e, f = slices[0].frame.orientation
    axial = abs(a * e - b * d) >= max(abs(b * f - c * e), abs(c * d - a * f))
    reformattable = technique.three_d and 0 < thickness_mm <= MAX_3D_THICKNESS_MM
    if not (axial or reformattable) or technique.localizer or technique.inversion or _is_thick(header):
        return False
    if thickness_mm >= 5 and LOCALIZER_NAME.search(header.series_description):
        return False
    if technique.gradient_echo and not technique.spin_echo:
        return False
    echoes = {each.frame.echo_time_ms for each in slices if each.frame.echo_time_ms}
    if not echoes:
        return technique.t2_contrast or bool(T2_NAME.search(header.names))
    long_echo = T2_ECHO_TIME_MS[0] <= max(echoes) <= T2_ECHO_TIME_MS[1]
    return long_echo and len(echoes) < 3 and (technique.repetition_time_ms or 800) >= 800
