"""The bundle's ensemble, fitted to the factors that its own networks measure on simulated exams."""

from pathlib import Path

import numpy as np

from prostate_qc.assess.criteria import DEFAULT_LIMITS
from prostate_qc.assess.ensemble import fit_ensemble
from prostate_qc.evaluation.trial_log import logged
from prostate_qc.evaluation.trials import Trial, draw_warps, simulated_trials
from prostate_qc.measure.bundle import ENSEMBLE
from prostate_qc.measure.models import Models
from prostate_qc.simulation.fields import TRAINED
from prostate_qc.training.cases import read_cases, split

SEED = 1


def fit_bundle_ensemble(cases: Path, bundle: Path, work: Path, count: int, fold: int | None) -> None:
    models = Models(bundle)
    anatomies = [case.anatomy() for case in split(read_cases(cases), fold)[0] if case.contrast == "t2"]
    warps = draw_warps(count, TRAINED, np.random.default_rng(SEED))
    trials = logged(
        work / f"ensemble-{models.version}-{fold}-{count}.jsonl",
        count,
        lambda done: simulated_trials(models, anatomies, warps, SEED, done),
    )
    graded = [(trial, factors) for trial in trials if is_graded(trial) and (factors := factors_of(trial))]
    ensemble = fit_ensemble(
        [factors for _, factors in graded],
        [is_severe(trial) for trial, _ in graded],
        [trial.patient for trial, _ in graded],
    )
    (bundle / ENSEMBLE).write_text(ensemble.model_dump_json(indent=2) + "\n")


def is_severe(trial: Trial) -> bool:
    return trial.size_mm >= DEFAULT_LIMITS.severe_mm


def is_graded(trial: Trial) -> bool:
    """Between the two limits a scan has no right label."""
    return is_severe(trial) or trial.size_mm <= DEFAULT_LIMITS.acceptable_mm


def factors_of(trial: Trial) -> tuple[float, float] | None:
    measured = trial.measured
    if not measured or measured.segmentation_factor is None or measured.registration_factor_mm is None:
        return None
    return measured.segmentation_factor, measured.registration_factor_mm
