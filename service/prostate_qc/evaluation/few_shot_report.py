"""The few-shot paper's evaluation: of a bundle's network, and of the method's ablations and baselines."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.metrics import roc_curve

from prostate_qc.assess.prototypes import SHOTS, PrototypeSet, prototype_vectors, worse_probability
from prostate_qc.errors import ProstateQCError
from prostate_qc.evaluation.few_shot_cases import FewShotTask, few_shot_tasks
from prostate_qc.evaluation.reporting import table
from prostate_qc.imaging.volume import Array
from prostate_qc.measure.bundle import PROTONET, PROTOTYPES, SEGMENTER, bundle_file, checksum
from prostate_qc.measure.device import choose_device
from prostate_qc.measure.protonet.network import ProtoNet
from prostate_qc.site.scores import Scores
from prostate_qc.training.cases import Case, split
from prostate_qc.training.episodes import Indices, draw_episode
from prostate_qc.training.patients import Learned
from prostate_qc.training.protonet import Learner, embed_all, training_samples
from prostate_qc.training.protonet_cases import Samples
from prostate_qc.training.protonet_recipe import Recipe, run_file

METRICS = (
    "Balanced accuracy, %",
    "Sensitivity at 80 % specificity",
    "Specificity at 80 % sensitivity",
    "AUC, %",
)
SUPPORT_SETS = 50
SUPERVISED, SUPERVISED_FEW = "Supervised, all cases", "Supervised, 5 per class"
FEW_SUPPORT_SETS, FEW_STEPS = 2, 60
# What each variant changes in the architecture, and whether it keeps the b-value adversary.
VARIANTS: dict[str, tuple[dict[str, object], bool]] = {
    "Full model": ({}, True),
    "No T2": ({"inputs": "dwi"}, True),
    "No FiLM": ({"film": False}, True),
    "No gradient reversal": ({}, False),
    "No masked normalisation": ({"masked_norm": False}, True),
    "Plain prototypical network": ({"inputs": "stacked", "film": False, "masked_norm": False}, False),
    SUPERVISED: ({}, True),
    SUPERVISED_FEW: ({}, False),
}
Results = list[list[float]]  # a row of METRICS for each support set


def metrics(worse: NDArray[np.bool_], probability: Array) -> list[float]:
    scores, (false_alarms, sensitivity, _) = (
        Scores.of(worse, probability),
        roc_curve(worse, probability, drop_intermediate=False),
    )
    at_specificity = sensitivity[false_alarms <= 0.2 + 1e-9].max()
    at_sensitivity = 1 - false_alarms[sensitivity >= 0.8 - 1e-9].min()
    return [
        100 * float(value) for value in (scores.balanced_accuracy, at_specificity, at_sensitivity, scores.auc)
    ]


def bundle_report(
    cases: Sequence[Case], fold: int | None, bundle: Path, poses: int, exams: Path | None, work: Path
) -> str:
    """Measure a bundle's network on a fold, or with none on all the patients that it never saw."""
    learned = Learned.by(bundle, PROTONET)
    cases = [case for case in cases if case.patient not in learned] if fold is None else split(cases, fold)[1]
    learned.require_unseen({case.patient for case in cases})
    if not any(case.contrast == "t2" for case in cases):
        raise ProstateQCError("The bundle's prototypical network was trained on all of these patients.")
    network = ProtoNet.load(bundle_file(bundle, PROTONET)).to(choose_device())
    bundled = PrototypeSet.load(bundle_file(bundle, PROTOTYPES)).vectors()
    rows = []
    for task in few_shot_tasks(cases, network.design, poses, exams, bundle, work):
        embeddings = embed_all(network, task.samples)
        rows.append([_title(task), f"{SHOTS} per class", *_summary(_adapted(task, embeddings, 0))])
        if task.is_distortion:
            fixed = metrics(task.worse, worse_probability(embeddings, bundled))
            rows.append([_title(task), "the bundle's", *(f"{value:.1f}" for value in fixed)])
    caption = f"Simulated distortion and faults. Mean (SD) over {SUPPORT_SETS} support sets."
    return f"{caption}\n\n{table(['Task', 'Prototypes', *METRICS], rows)}"


def comparison_report(
    cases: Sequence[Case],
    fold: int,
    recipe: Recipe,
    seeds: int,
    poses: int,
    exams: Path | None,
    bundle: Path,
    work: Path,
) -> str:
    """Every variant is trained on the same cases. A finished run is kept in `work`, and not repeated."""
    seen, unseen = split(cases, fold)
    tasks = few_shot_tasks(unseen, recipe.architecture, poses, exams, bundle, work)
    samples = training_samples(seen, recipe, work)
    results: dict[tuple[str, str], Results] = {}
    for seed in range(seeds):
        for name, (changes, adversary) in VARIANTS.items():
            design = recipe.architecture.model_copy(update=changes)
            weight = recipe.adversary_weight * adversary
            variant = recipe.model_copy(
                update={"architecture": design, "adversary_weight": weight, "seed": seed}
            )
            checkpoint = run_file(work, f"{name.lower().replace(' ', '-')}-{seed}", seen, variant)
            kept = run_file(
                work, "scores", checkpoint.name, poses, exams, checksum(bundle, SEGMENTER)
            ).with_suffix(".json")
            if not kept.exists():
                kept.write_text(json.dumps(dict(_run(name, variant, samples, tasks, checkpoint))))
            for task, found in json.loads(kept.read_text()).items():
                results.setdefault((task, name), []).extend(found)
    parts = [f"Simulated distortion and faults. Mean (SD) over {seeds} seeds and their support sets."]
    for task in tasks:
        rows = [[name, *_summary(found)] for name in VARIANTS if (found := results.get((task.name, name)))]
        parts += [f"{_title(task)}:", table(["Method", *METRICS], rows)]
    return "\n\n".join(parts)


def _run(
    name: str, recipe: Recipe, samples: Samples, tasks: Sequence[FewShotTask], checkpoint: Path
) -> Iterator[tuple[str, Results]]:
    if name == SUPERVISED_FEW:
        yield from ((task.name, list(_from_scratch(recipe, task, checkpoint))) for task in tasks)
        return
    learner = Learner(recipe, choose_device())
    if name == SUPERVISED:
        learner.supervise(samples, samples.severe, checkpoint)
        for task in (task for task in tasks if task.is_distortion):
            yield task.name, [metrics(task.worse, _classified(learner, task.samples))]
    else:
        learner.meta_train(samples, checkpoint)
        for task in tasks:
            yield task.name, _adapted(task, embed_all(learner.network, task.samples), recipe.seed)


def _support_sets(task: FewShotTask, seed: int, count: int) -> Iterator[tuple[Indices, Indices]]:
    for index in range(count):
        yield draw_episode(
            task.worse, task.samples.patient.numpy(), np.random.default_rng([seed, index]), SHOTS, None
        )


def _adapted(task: FewShotTask, embeddings: Array, seed: int) -> Results:
    results = []
    for support, queries in _support_sets(task, seed, SUPPORT_SETS):
        prototypes = prototype_vectors(embeddings[support], task.worse[support])
        results.append(metrics(task.worse[queries], worse_probability(embeddings[queries], prototypes)))
    return results


def _from_scratch(recipe: Recipe, task: FewShotTask, checkpoint: Path) -> Iterator[list[float]]:
    short = {
        "epochs": 1,
        "episodes_per_epoch": min(FEW_STEPS, recipe.episodes),
        "field_weight": 0,
        "similarity_weight": 0,
    }
    for support, queries in _support_sets(task, recipe.seed, FEW_SUPPORT_SETS):
        checkpoint.unlink(missing_ok=True)  # it is that of another support set
        learner = Learner(recipe.model_copy(update=short), choose_device())
        learner.supervise(task.samples[support], task.worse[support], checkpoint)
        yield metrics(task.worse[queries], _classified(learner, task.samples[queries]))


@torch.no_grad()
def _classified(learner: Learner, samples: Samples) -> Array:
    embeddings = torch.from_numpy(embed_all(learner.network, samples)).to(learner.device)
    return learner.classifier(embeddings)[:, 0].double().sigmoid().cpu().numpy()


def _title(task: FewShotTask) -> str:
    return f"{task.name} ({len(task.worse)} scans, {len(task.samples.patient.unique())} patients)"


def _summary(results: Results) -> list[str]:
    return [f"{column.mean():.1f} ({column.std():.1f})" for column in np.array(results).T]
