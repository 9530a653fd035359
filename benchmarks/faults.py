"""Put the service through its faults at full size, on PostgreSQL, and print the figures.

    python -m benchmarks.faults [--only kills --only crowd ...] [--kills 100] [--exams 500]

It needs DCMTK and PostgreSQL installed, and starts its own database. A broken promise ends it with an error.
"""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from tests.harness import faults, storage_faults
from tests.harness.postgres import Postgres
from tests.harness.service import ROLES, Service

RETENTION_DAYS = 10 / 1440  # so that 500 exams need not all lie on the disk at once


def main(
    only: Annotated[list[str] | None, typer.Option(help="Run this fault alone; may be repeated.")] = None,
    kills: int = 100,
    consoles: int = 20,
    exams: int = 500,
) -> None:
    with TemporaryDirectory() as scratch, Postgres() as postgres:
        folder = Path(scratch)
        service = Service(
            folder,
            roles=ROLES,
            env=faults.injection(folder),
            database_url=postgres.new_database(),
            retention_days=RETENTION_DAYS,
        )
        runs = {
            "procession": lambda: faults.procession(service, exams),
            "crowd": lambda: faults.crowd(service, consoles),
            "kills": lambda: faults.kills(service, kills),
            "database_restart": lambda: faults.database_restart(service, postgres, down_s=70),
            "lost_replica": lambda: faults.lost_replica(service),
            "full_gpu": lambda: faults.full_gpu(service),
            "crash": lambda: faults.poison(service, "crash", "inference"),
            "hang": lambda: faults.poison(service, "hang", "inference"),
            "poisoned_gpu": lambda: faults.poisoned_gpu(service),
            "starved": lambda: faults.starved(service, "inference", for_s=70),
            "idle_peers": lambda: faults.idle_peers(service, 200),
            "lost_storage": lambda: storage_faults.lost_storage(service, "incoming"),
            "damaged_files": lambda: storage_faults.damaged_files(service),
            "lost_jobs": lambda: storage_faults.lost_jobs(service),
            "wrong_clock": lambda: storage_faults.wrong_clock(folder / "clock"),
            "upgrade": lambda: faults.upgrade(service),
        }
        if unknown := set(only or ()) - runs.keys():
            raise typer.BadParameter(f"{min(unknown)} is none of {', '.join(runs)}", param_hint="--only")
        with service:
            print("| Fault | Figures |\n|---|---|")
            for name in only or runs:
                try:
                    figures = runs[name]()
                except Exception:
                    typer.echo(service.log.read_text()[-5000:], err=True)
                    raise
                text = "; ".join(f"{round(value, 1):g} {what}" for what, value in figures.items())
                print(f"| {name} | {text} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
