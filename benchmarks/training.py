"""How long the networks take to train, simulation included."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.bench import Bench, Row, timed_s

RECIPE = Path("models/recipes/protonet-bundle.toml")


def training(bench: Bench) -> Iterator[Row]:
    import torch

    from prostate_qc.measure.device import placed
    from prostate_qc.training.cases import read_cases
    from prostate_qc.training.loop import Schedule
    from prostate_qc.training.networks import DISPLACEMENT_TRAINING, SEGMENTER_TRAINING
    from prostate_qc.training.protonet import Learner, training_samples
    from prostate_qc.training.protonet_recipe import Recipe

    cases, steps, cpu = (
        read_cases(bench.data / "glands" / "cases.csv")[:8],
        bench.size(40),
        torch.device("cpu"),
    )
    anatomies = [case.anatomy() for case in cases]
    for name, each in {"segmenter": SEGMENTER_TRAINING, "displacement": DISPLACEMENT_TRAINING}.items():
        network, schedule = placed(each.make(), cpu, None), Schedule(steps, 3, 1e-3)
        taken_s = timed_s(partial(each.train, network, anatomies, schedule, bench.folder / name))
        yield Row(f"`train {name}`, 1,000 steps, from {steps}", f"{1000 * taken_s / steps / 60:.1f} min")

    recipe = Recipe.load(RECIPE).model_copy(update={"epochs": 1, "episodes_per_epoch": steps, "cases": 64})
    samples = training_samples(cases, recipe, bench.folder)
    taken_s = timed_s(partial(Learner(recipe, cpu).meta_train, samples, bench.folder / "protonet"))
    measure = f"`train protonet` as bundled, 1,000 episodes on cached cases, from {steps}"
    yield Row(measure, f"{1000 * taken_s / steps / 60:.1f} min")
