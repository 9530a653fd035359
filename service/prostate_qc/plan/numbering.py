"""The numbers by which the console knows a scan's slices."""

from prostate_qc.dicom.stack import Slice, Stack
from prostate_qc.imaging.diffusion import ADC, UNLABELLED, b_name
from prostate_qc.imaging.gallery import T2 as T2_NAME
from prostate_qc.imaging.sections import Numbering
from prostate_qc.plan.scans import T2, Attempt


def console_numbers(scan: T2 | Attempt) -> Numbering:
    """Make the lookup of a slice's Instance Number or, in an object with many frames, its frame number."""
    t2 = scan if isinstance(scan, T2) else scan.t2
    stacks: dict[str, Stack | None] = {T2_NAME: t2.stack if t2 else None}
    if isinstance(scan, Attempt):
        images = scan.images
        stacks |= {ADC: images.adc, UNLABELLED: images.unlabelled}
        stacks |= {b_name(b): stack for b, stack in images.acquired.items()}
        stacks |= {b_name(b, calculated=True): stack for b, stack in images.calculated.items()}

    def number(name: str, above_middle_mm: float) -> int | None:
        if (stack := stacks.get(name)) is None or not stack.is_axial:
            return None
        along_mm = above_middle_mm if stack.normal[2] > 0 else -above_middle_mm
        index = round((len(stack.layers) - 1) / 2 + along_mm / stack.grid.spacing_mm[2])
        layer = stack.layers[index] if 0 <= index < len(stack.layers) else ()
        return min(filter(None, map(_number, layer)), default=None)

    return number


def _number(each: Slice) -> int | None:
    return each.number + 1 if len(each.header.frames) > 1 else each.header.instance_number
