"""Measure the product beside its peers, and print one table. benchmarks/README.md has the set-up."""

import os
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from benchmarks import archive, computing, receiving, serving, sizes, training
from benchmarks.bench import Bench

# `requests` comes last among those that share a service, since it fills the database.
ON_ONE_SERVICE = [
    serving.idle,
    serving.latency,
    serving.busy,
    receiving.receiving,
    serving.load,
    serving.prototypes,
    sizes.tenfold,
    sizes.large,
    serving.requests,
]
ALONE = [
    serving.backlog,
    sizes.planning,
    computing.cold,
    computing.together,
    computing.warm,
    computing.gpu,
    archive.archive,
    archive.archive_memory,
    training.training,
]
NAMES = ", ".join(run.__name__ for run in ON_ONE_SERVICE + ALONE)


def main(
    only: Annotated[list[str] | None, typer.Option(help=f"One of {NAMES}; may be repeated.")] = None,
    data: Annotated[Path, typer.Option(envvar="PQC_TEST_DATA", help="The public scans.")] = Path(
        "../shared/data"
    ),
    quick: Annotated[bool, typer.Option("--quick", help="Token sizes, to check that it runs.")] = False,
) -> None:
    """The exit status is 1 if a target is missed."""
    if unknown := set(only or ()) - set(NAMES.split(", ")):
        raise typer.BadParameter(f"{min(unknown)} is none of {NAMES}", param_hint="--only")
    rows = []
    with TemporaryDirectory() as scratch:
        bench = Bench(Path(scratch), data.resolve(), quick)
        if not bench.real_folder.is_dir():
            raise typer.BadParameter(f"{bench.real_folder} does not exist", param_hint="--data")
        print("| Measure | prostate-qc | Peers | Target | Met |\n|---|---|---|---|---|")
        for group in (ON_ONE_SERVICE, ALONE):
            with bench.cleanup:
                for run in (run for run in group if not only or run.__name__ in only):
                    started = time.monotonic()
                    for row in run(bench):
                        met = "" if row.met is None or quick else "yes" if row.met else "NO"
                        print(
                            f"| {row.measure} | {row.ours} | {row.peers} | {row.target} | {met} |", flush=True
                        )
                        rows.append(met)
                    typer.echo(f"{run.__name__} took {time.monotonic() - started:.0f} s", err=True)
    print(f"\nOn {len(os.sched_getaffinity(0))} cores." + " Token sizes: these are no measurements." * quick)
    raise typer.Exit(int("NO" in rows))


typer.run(main)
