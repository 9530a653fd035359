"""Our displacement error beside that of masked, phase-axis-only elastix, on the same warps of real DWI.

python -m benchmarks.elastix_accuracy EXAMS [--bundle D] [--warps 16]
"""

import argparse
import tempfile
from pathlib import Path

import itk
import numpy as np
from scipy import ndimage

from prostate_qc.evaluation.reporting import table
from prostate_qc.evaluation.trials import field_errors, real_warps, true_change
from prostate_qc.imaging.pair import Pair, prepare_pair, smoothed_for
from prostate_qc.imaging.volume import Volume
from prostate_qc.measure.bundle import DEFAULT_BUNDLE
from prostate_qc.measure.models import Models
from prostate_qc.measure.warp.alignment import phase_box
from prostate_qc.simulation.fields import LEFT_OUT
from prostate_qc.simulation.real_exams import read_exams

SEED = 3
MASK_MARGIN_MM = 9.0


def elastix_field(pair: Pair, gland: Volume) -> Volume:
    """Mutual information in the widened gland, under a B-spline that moves along phase alone.

    A rigid step before it only makes elastix slower and worse, since the added warps hold no motion.
    """
    box = phase_box(gland, pair.dwi_axes[:, pair.sent.phase_direction.axis])
    distance_mm = ndimage.distance_transform_edt(gland.resampled(box).voxels < 0.5, box.spacing_mm[::-1])

    def image(voxels: np.ndarray) -> "itk.Image":
        result = itk.image_from_array(voxels)
        result.SetSpacing(box.spacing_mm.tolist())
        return result

    settings = itk.ParameterObject.New()
    spline = settings.GetDefaultParameterMap("bspline", 2, 16.0)
    spline["MovingImageDerivativeScales"] = ["1", "0", "0"]
    spline["ImageSampler"] = ["RandomSparseMask"]
    spline["WriteResultImage"] = ["false"]
    settings.AddParameterMap(spline)
    t2, dwi = (
        image(smoothed_for(each, box.spacing_mm).resampled(box).voxels) for each in (pair.t2, pair.low)
    )
    mask = image((distance_mm < MASK_MARGIN_MM).astype(np.uint8))
    _, transform = itk.elastix_registration_method(t2, dwi, fixed_mask=mask, parameter_object=settings)
    with tempfile.TemporaryDirectory() as folder:
        field = itk.array_from_image(
            itk.transformix_deformation_field(dwi, transform, output_directory=folder)
        )
    return Volume((field @ box.axes.T).astype(np.float32), box.affine)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("exams", type=Path)
    parser.add_argument("--bundle", type=Path, default=DEFAULT_BUNDLE)
    parser.add_argument("--warps", type=int, default=16, help="per exam")
    arguments = parser.parse_args()
    models, warps = Models(arguments.bundle), real_warps(arguments.warps)
    methods = {
        "prostate-qc": lambda pair, gland: models.measure(pair, gland)[1].displacement,
        "elastix": elastix_field,
    }
    exams, errors = read_exams(arguments.exams), {name: [] for name in methods}
    for exam in exams:
        gland = models.find_gland(exam.t2)
        for name, method in methods.items():
            before = method(prepare_pair(exam.t2, exam.dwi), gland)
            inside = gland.resampled(before.grid).voxels > 0.5
            for index, warp in enumerate(warps):
                dwi, added = exam.warped(gland, warp, np.random.default_rng([SEED, index]))
                change = method(prepare_pair(exam.t2, dwi), gland).voxels - before.voxels
                truth = true_change(exam, added, before).voxels
                errors[name].append(list(field_errors(change[inside], truth[inside]).values()))
    left_out = np.tile([warp.family in LEFT_OUT for warp in warps], len(exams))
    rows = [
        [name, *(f"{mm:.2f}" for mm in (*np.mean(each, 0), np.array(each)[left_out, 1].mean()))]
        for name, each in errors.items()
    ]
    print(f"{len(exams)} patients, {len(warps)} simulated warps each\n")
    print(
        table(["Method", "Whole gland, mm", "Most displaced fifth, mm", "The same, left-out families"], rows)
    )


if __name__ == "__main__":
    main()
