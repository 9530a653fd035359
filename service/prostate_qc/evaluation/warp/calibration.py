"""The bundle's ensemble, fitted to the factors that its own networks measure on simulated exams."""

from pathlib import Path

import numpy as np

from prostate_qc.assess.criteria import DEFAULT_LIMITS
from prostate_qc.assess.ensemble import fit_ensemble
from prostate_qc.errors import ProstateQCError
from prostate_qc.evaluation.warp.trials import Trial, TrialLog, draw_warps, gland_in, simulated_trials
from prostate_qc.measure.bundle import ENSEMBLE, write_manifest
from prostate_qc.measure.models import Models
from prostate_qc.simulation.anatomy import Anatomy
from prostate_qc.simulation.fields import TRAINED
from prostate_qc.simulation.real_exams import each_t2
from prostate_qc.training.cases import read_cases, split

SEED = 1


def fit_bundle_ensemble(cases: Path, bundle: Path, work: Path, count: int, fold: int | None) -> None:
    """Measure `count` simulated exams with a bundle's networks, and write the ensemble that fits them."""
    models = Models(bundle)
    if cases.is_dir():
        outlined = ((patient, t2, gland_in(models, t2)) for patient, t2 in each_t2(cases))
        anatomies = [Anatomy.of(patient, t2, gland, is_t2=True) for patient, t2, gland in outlined if gland]
    else:
        anatomies = [case.anatomy() for case in split(read_cases(cases), fold)[0] if case.contrast == "t2"]
    if not anatomies:
        raise ProstateQCError(f"{cases} has no T2 with a gland to fit the ensemble on.")
    warps = draw_warps(count, TRAINED, np.random.default_rng(SEED))
    trials = TrialLog(work, models).run(simulated_trials, count, anatomies, warps, SEED)
    graded = [(trial, factors) for trial in trials if is_graded(trial) and (factors := _factors(trial))]
    ensemble = fit_ensemble(
        [factors for _, factors in graded],
        [is_severe(trial) for trial, _ in graded],
        [trial.patient for trial, _ in graded],
    )
    (bundle / ENSEMBLE).write_text(ensemble.model_dump_json(indent=2) + "\n")
    write_manifest(bundle, ENSEMBLE)


def is_severe(trial: Trial) -> bool:
    """Tell whether the true warp is severe."""
    return trial.size_mm >= DEFAULT_LIMITS.severe_mm


def is_graded(trial: Trial) -> bool:
    """Tell whether a trial has a right label: between the two limits it has none."""
    return is_severe(trial) or trial.size_mm <= DEFAULT_LIMITS.acceptable_mm


def _factors(trial: Trial) -> tuple[float, float] | None:
    measured = trial.measured
    if not measured or measured.segmentation_factor is None or measured.registration_factor_mm is None:
        return None
    return measured.segmentation_factor, measured.registration_factor_mm
