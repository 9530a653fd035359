"""Trials kept as JSON lines while they run, so that a long evaluation can be stopped and resumed."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel
from rich.console import Console
from rich.progress import track

Kind = TypeVar("Kind", bound=BaseModel)


def logged(
    path: Path, count: int, remaining: Callable[[int], Iterable[Kind]], kind: type[Kind]
) -> list[Kind]:
    """Give all `count` trials. `remaining` gives those after the number that `path` already holds.

    Name `path` by a `fingerprint` of all that the trials depend on.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a+b") as log:
        log.seek(0)
        whole = [line for line in log if line.endswith(b"\n")]  # a stop may have cut the last one
        log.truncate(sum(map(len, whole)))
        trials = [kind.model_validate_json(line) for line in whole]
        for trial in track(
            remaining(len(trials)), path.stem, count, len(trials), console=Console(stderr=True)
        ):
            log.write(trial.model_dump_json().encode() + b"\n")
            log.flush()
            trials.append(trial)
    return trials
