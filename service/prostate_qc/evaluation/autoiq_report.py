"""AutoIQ's evaluation protocol on labelled factors."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray
from scipy.stats import mannwhitneyu
from sklearn.calibration import calibration_curve

from prostate_qc.assess.ensemble import MODELS, Labels, cross_validate, fit_ensemble, patient_folds
from prostate_qc.errors import ProstateQCError
from prostate_qc.evaluation.reporting import interval, table
from prostate_qc.imaging.volume import Array
from prostate_qc.site.scores import Scores

METRICS = {
    "accuracy": "Accuracy",
    "recall": "Recall",
    "specificity": "Specificity",
    "precision": "Precision",
    "f1": "F1",
    "auc": "AUC",
}
FACTORS = ("Segmentation factor", "Registration factor, mm")
HELD_OUT_FOLDS = 2  # of five: the paper holds out 40 %
LEAST_PATIENTS_PER_CLASS = 12


def autoiq_report(factors: Array, severe: Labels, patients: Sequence[str], plots: Path) -> str:
    """Write the tables as Markdown, and `calibration.png` and `decision_curve.png` into `plots`."""
    names = np.asarray(patients)
    counts = [len(set(names[severe == label])) for label in (False, True)]
    if min(counts) < LEAST_PATIENTS_PER_CLASS:
        raise ProstateQCError(
            f"The protocol needs at least {LEAST_PATIENTS_PER_CLASS} patients of each class; there are "
            f"{counts[0]} acceptable and {counts[1]} severe."
        )
    test = np.zeros(len(severe), bool)
    for _, members in patient_folds(severe, patients)[:HELD_OUT_FOLDS]:
        test[members] = True
    training = factors[~test], severe[~test], names[~test].tolist()
    validated, folds = cross_validate(*training)
    held_out = fit_ensemble(*training).probabilities(factors[test])
    plots.mkdir(parents=True, exist_ok=True)
    _plot_calibration(severe[test], held_out, plots / "calibration.png")
    _plot_decisions(severe[test], held_out, plots / "decision_curve.png")

    def size(chosen: Labels) -> str:
        return f"{chosen.sum()} scans ({severe[chosen].sum()} severe) of {len(set(names[chosen]))} patients"

    return "\n\n".join(
        [
            f"Factors by class, median (quartiles): {size(test | ~test)}. U takes scans as independent.",
            _separation(factors, severe),
            f"Five-fold cross-validation by patient, mean ± SD over folds: {size(~test)}.",
            _over_folds(severe[~test], validated, [members for _, members in folds]),
            f"Held-out set, with 95 % intervals over patients: {size(test)}.",
            _with_intervals(severe[test], held_out, names[test].tolist()),
        ]
    )


def net_benefit(severe: Labels, probability: Array, thresholds: Array) -> Array:
    """Per scan: severe scans caught, less needless rescans weighted by the threshold's odds."""
    called = probability >= thresholds[:, None]
    return (called & severe).mean(1) - (called & ~severe).mean(1) * thresholds / (1 - thresholds)


def _metrics(severe: Labels, probability: Array, chosen: NDArray[np.intp]) -> list[float] | None:
    if severe[chosen].all() or not severe[chosen].any():
        return None
    scores = Scores.of(severe[chosen], probability[chosen])
    return [getattr(scores, name) for name in METRICS]


def _separation(factors: Array, severe: Labels) -> str:
    rows = []
    for name, values in zip(FACTORS, factors.T, strict=True):
        classes = values[~severe], values[severe]
        found = mannwhitneyu(*classes[::-1])
        spreads = ["{:.2f} ({:.2f}–{:.2f})".format(*np.percentile(each, [50, 25, 75])) for each in classes]
        rows.append([name, *spreads, f"{found.statistic:g}", f"{found.pvalue:.2g}"])
    return table(["Factor", "Acceptable", "Severe", "Mann-Whitney U", "p"], rows)


def _over_folds(severe: Labels, probabilities: Array, folds: list[NDArray[np.intp]]) -> str:
    rows = []
    for model, probability in zip(MODELS, probabilities.T, strict=True):
        values = np.array([found for fold in folds if (found := _metrics(severe, probability, fold))])
        rows.append([model, *(f"{column.mean():.2f} ± {column.std(ddof=1):.2f}" for column in values.T)])
    return table(["Model", *METRICS.values()], rows)


def _with_intervals(severe: Labels, probabilities: Array, patients: Sequence[str]) -> str:
    rows = []
    for model, probability in zip(MODELS, probabilities.T, strict=True):
        metrics = partial(_metrics, severe, probability)
        figures = np.vstack([np.array(metrics(np.arange(len(severe)))), interval(patients, metrics)])
        rows.append([model, *("{:.2f} ({:.2f}–{:.2f})".format(*column) for column in figures.T)])
    return table(["Model", *METRICS.values()], rows)


def _plot_calibration(severe: Labels, probabilities: Array, path: Path) -> None:
    figure = Figure((5.5, 5), layout="constrained")
    axes = figure.add_subplot(
        title="Calibration, held-out set", xlabel="Predicted probability", ylabel="Share severe"
    )
    axes.plot([0, 1], [0, 1], "k:", label="perfect")
    for model, probability in zip(MODELS, probabilities.T, strict=True):
        observed, predicted = calibration_curve(severe, probability, n_bins=5)
        axes.plot(predicted, observed, "o-", label=model)
    axes.legend()
    figure.savefig(path, dpi=130)


def _plot_decisions(severe: Labels, probabilities: Array, path: Path) -> None:
    figure, thresholds = Figure((5.5, 5), layout="constrained"), np.linspace(0.01, 0.99, 99)
    axes = figure.add_subplot(
        title="Decision curve, held-out set", xlabel="Threshold probability", ylabel="Net benefit"
    )
    axes.plot(thresholds, net_benefit(severe, np.ones(len(severe)), thresholds), "k--", label="rescan all")
    axes.axhline(0, color="k", linestyle=":", label="rescan none")
    for model, probability in zip(MODELS, probabilities.T, strict=True):
        axes.plot(thresholds, net_benefit(severe, probability, thresholds), label=model)
    axes.set_ylim(-0.05, severe.mean() + 0.05)
    axes.legend()
    figure.savefig(path, dpi=130)
