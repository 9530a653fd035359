"""Trials kept as JSON lines while they run, so that a long evaluation can be stopped and resumed."""

from collections.abc import Callable, Iterable
from pathlib import Path

from rich.console import Console
from rich.progress import track

from prostate_qc.evaluation.trials import Trial


def logged(path: Path, count: int, remaining: Callable[[int], Iterable[Trial]]) -> list[Trial]:
    """All `count` trials. `remaining` gives those after the number that `path` already holds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a+") as log:
        log.seek(0)
        trials = [Trial.model_validate_json(line) for line in log]
        console = Console(stderr=True)
        for trial in track(remaining(len(trials)), path.stem, count, len(trials), console=console):
            print(trial.model_dump_json(), file=log, flush=True)
            trials.append(trial)
    return trials
