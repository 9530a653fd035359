"""Dice of the segmenter against the cases' masks."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from prostate_qc.errors import UnusableImage
from prostate_qc.evaluation.reporting import mean_with_interval, table
from prostate_qc.evaluation.warp.subjects import standing
from prostate_qc.imaging.files import read_volume
from prostate_qc.imaging.pair import prepare_t2
from prostate_qc.measure.bundle import SEGMENTER
from prostate_qc.measure.models import Models
from prostate_qc.training.cases import Case, evaluated, read_cases
from prostate_qc.training.patients import Learned


def segmenter_report(cases: Path, bundle: Path, fold: int | None) -> str:
    """Tabulate Dice by contrast, with the patients that the segmenter learned from kept apart."""
    models, learned, chosen = (
        Models(bundle),
        Learned.by(bundle, SEGMENTER),
        evaluated(read_cases(cases), fold),
    )
    if fold is not None:
        learned.require_unseen({case.patient for case in chosen})
    groups = defaultdict(list)
    for case in chosen:
        masks = "drawn by people" if case.drawn_by_people else "model-labelled"
        groups[case.contrast, masks, standing(case.patient not in learned, learned)].append(case)
    rows = []
    for (contrast, masks, known), group in groups.items():
        scores, patients = [_dice(models, case) for case in group], [case.patient for case in group]
        rows.append(
            [
                contrast,
                masks,
                len(set(patients)),
                mean_with_interval(scores, patients, ".3f"),
                f"{min(scores):.2f}",
                known,
            ]
        )
    return table(["Image", "Masks", "Patients", "Mean Dice (95 % interval)", "Lowest", "Standing"], rows)


def _dice(models: Models, case: Case) -> float:
    """Compare the outline with the mask on the mask's own grid. A gland that is not found scores 0."""
    mask = read_volume(case.mask)
    try:
        found = models.find_gland(prepare_t2(read_volume(case.image))).resampled(mask.grid).voxels > 0.5
    except UnusableImage:
        return 0.0
    truth = mask.voxels > 0.5
    return float(2 * np.sum(found & truth) / (found.sum() + truth.sum()))
