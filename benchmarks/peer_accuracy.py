"""Our error beside that of ANTs, of elastix and of answering "no distortion", on the same warps of real DWI.

python -m benchmarks.peer_accuracy EXAMS [--bundle D] [--warps 16]
"""

import argparse
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import ants
import itk
import numpy as np
from scipy import ndimage

from prostate_qc.evaluation.reporting import table
from prostate_qc.evaluation.warp.real import add_warp, real_warps
from prostate_qc.imaging.pair import Pair, prepare_pair, smoothed_for
from prostate_qc.imaging.volume import Array, Grid, Volume
from prostate_qc.measure.bundle import DEFAULT_BUNDLE, DISPLACEMENT, SEGMENTER
from prostate_qc.measure.models import Models
from prostate_qc.measure.warp.alignment import phase_box
from prostate_qc.simulation.fields import LEFT_OUT, Family
from prostate_qc.simulation.real_exams import read_exams
from prostate_qc.training.patients import Learned

SEED = 3
MASK_MARGIN_MM = 9.0
Method = Callable[[Pair, Volume], Volume]


@dataclass(frozen=True)
class Task:
    """What a peer is given: the T2, the lowest b-value and the widened gland, with x along the phase axis.

    No rigid step comes first. The added warps hold no motion, and one only makes elastix slower and worse.
    """

    box: Grid
    t2: Array
    dwi: Array
    mask: Array

    @classmethod
    def of(cls, pair: Pair, gland: Volume) -> Self:
        box = phase_box(gland, pair.dwi_axes[:, pair.sent.phase_direction.axis])
        distance_mm = ndimage.distance_transform_edt(gland.resampled(box).voxels < 0.5, box.spacing_mm[::-1])
        t2, dwi = (smoothed_for(each, box.spacing_mm).resampled(box).voxels for each in (pair.t2, pair.low))
        return cls(box, t2, dwi, (distance_mm < MASK_MARGIN_MM).astype(np.uint8))

    def in_patient(self, field_mm: Array) -> Volume:
        return Volume((field_mm @ self.box.axes.T).astype(np.float32), self.box.affine)


def ants_field(pair: Pair, gland: Volume) -> Volume:
    """Register by SyN with local correlation, along the phase axis alone."""
    task = Task.of(pair, gland)
    t2, dwi, mask = (
        ants.from_numpy(each.T.astype(np.float32), spacing=task.box.spacing_mm.tolist())
        for each in (task.t2, task.dwi, task.mask)
    )
    with tempfile.TemporaryDirectory() as folder:
        result = ants.registration(
            t2,
            dwi,
            "SyNOnly",
            initial_transform="Identity",
            mask=mask,
            syn_metric="CC",
            syn_sampling=2,
            reg_iterations=(60, 40, 10),
            restrict_transformation=(1, 0, 0),
            outprefix=f"{folder}/",
        )
        return task.in_patient(ants.image_read(result["fwdtransforms"][0]).numpy().transpose(2, 1, 0, 3))


def elastix_field(pair: Pair, gland: Volume) -> Volume:
    """Register by mutual information under a B-spline, along the phase axis alone."""
    task = Task.of(pair, gland)
    t2, dwi, mask = images = [itk.image_from_array(each) for each in (task.t2, task.dwi, task.mask)]
    for image in images:
        image.SetSpacing(task.box.spacing_mm.tolist())
    settings = itk.ParameterObject.New()
    spline = settings.GetDefaultParameterMap("bspline", 2, 16.0)
    spline["MovingImageDerivativeScales"] = ["1", "0", "0"]
    spline["ImageSampler"] = ["RandomSparseMask"]
    spline["WriteResultImage"] = ["false"]
    settings.AddParameterMap(spline)
    _, transform = itk.elastix_registration_method(t2, dwi, fixed_mask=mask, parameter_object=settings)
    with tempfile.TemporaryDirectory() as folder:
        field = itk.transformix_deformation_field(dwi, transform, output_directory=folder)
        return task.in_patient(itk.array_from_image(field))


def no_distortion(pair: Pair, gland: Volume) -> Volume:
    return Volume(np.zeros((*gland.grid.shape, 3), np.float32), gland.affine)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("exams", type=Path)
    parser.add_argument("--bundle", type=Path, default=DEFAULT_BUNDLE)
    parser.add_argument("--warps", type=int, default=16, help="per exam")
    arguments = parser.parse_args()
    models, warps = Models(arguments.bundle), real_warps(arguments.warps)
    learned = Learned.by(arguments.bundle, SEGMENTER, DISPLACEMENT)
    exams = [exam for exam in read_exams(arguments.exams) if exam.patient not in learned]
    if not exams:
        parser.error("the bundle was trained on every one of these patients")
    methods: dict[str, Method] = {
        "prostate-qc": lambda pair, gland: models.measure(pair, gland)[1].displacement,
        "ANTs SyN": ants_field,
        "elastix": elastix_field,
        '"No distortion"': no_distortion,
    }
    errors: dict[str, list[tuple[float, float]]] = {name: [] for name in methods}
    for exam in exams:
        gland = models.find_gland(exam.t2)
        before = {name: method(prepare_pair(exam.t2, exam.dwi), gland) for name, method in methods.items()}
        for index, warp in enumerate(warps):
            added = add_warp(exam, gland, warp, np.random.default_rng([SEED, index]))[0]
            for name, method in methods.items():
                recovery = added.recovery_in(gland, before[name], method(added.pair, gland))
                errors[name].append((recovery.error_mm, recovery.worst_fifth_mm))
    families = np.tile([warp.family for warp in warps], len(exams))
    subsets = [families == Family.GAS, np.isin(families, LEFT_OUT)]
    rows = [
        [
            name,
            *(f"{mm:.2f}" for mm in (*np.mean(each, 0), *(np.array(each)[at, 1].mean() for at in subsets))),
        ]
        for name, each in errors.items()
    ]
    print(f"Patients held out: {len(exams)}. Simulated warps for each: {len(warps)}.\n")
    header = ["Method", "Whole gland, mm", "Most displaced fifth, mm", "The same, gas", "Never trained on"]
    print(table(header, rows))


if __name__ == "__main__":
    main()
