"""`prostate-qc adapt`: label scans and manage prototype sets, on the service's own machine."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from prostate_qc.cli.serve import Config, DataDir, existing_store
from prostate_qc.cli.tokens import operator
from prostate_qc.errors import ProstateQCError

if TYPE_CHECKING:
    from sqlalchemy.orm import Session

    from prostate_qc.site.prototype_sets import Adaptation, Installed
    from prostate_qc.store.tables import Assessment

app = typer.Typer(help="Adapt to this site from its readers' labels.", no_args_is_help=True)

TaskName = Annotated[str, typer.Argument(help="distortion, pi_qual, or a task of the site's own.")]
AssessmentId = Annotated[str, typer.Argument(help="As in the study document, or from `suggest`.")]
Id = Annotated[int, typer.Argument(min=0, max=2**31 - 1, help="As `list` shows it.")]
Scanner = Annotated[str | None, typer.Option(help="One scanner, instead of the whole site.")]
Version = Annotated[str | None, typer.Option(help="v1 or v2, for pi_qual.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the REST API's document.")]


@app.command()
def tasks(data_dir: DataDir = None, config: Config = None) -> None:
    """List the tasks, with their classes and how many labels each has."""
    from prostate_qc.site import labels

    with _service(config, data_dir) as (session, _):
        for task in labels.tasks(session):
            counts = (f"{count} {name}" for name, count in labels.counts(session, task).items())
            typer.echo("\t".join([task.name, *counts]))


@app.command()
def add_task(name: str, better: str, worse: str, data_dir: DataDir = None, config: Config = None) -> None:
    """Add a task of the site's own, with its better and its worse class."""
    from prostate_qc.site import labels

    with _service(config, data_dir) as (session, _):
        labels.add_task(session, name, better, worse, operator())
    typer.echo(f"Added the task {name}.")


@app.command()
def suggest(
    task: TaskName,
    count: Annotated[int, typer.Option(min=1, max=100)] = 10,
    scanner: Scanner = None,
    data_dir: DataDir = None,
    config: Config = None,
) -> None:
    """List varied scans to label: assessment ID, scanner and accession number."""
    from prostate_qc.site import labels

    with _service(config, data_dir) as (session, models):
        for scan in labels.suggestions(session, models, task, scanner, count):
            accession = "".join(filter(str.isprintable, scan.study.accession_number))
            typer.echo(f"{scan.id}\t{scan.study.scanner}\t{accession}")


@app.command()
def label(
    assessment_id: AssessmentId,
    task: TaskName,
    answer: Annotated[str, typer.Argument(help="One of the task's classes, or the PI-QUAL score.")],
    pi_qual_version: Version = None,
    data_dir: DataDir = None,
    config: Config = None,
) -> None:
    """Label one assessed scan."""
    from prostate_qc.site import labels
    from prostate_qc.site.tasks import choose

    with _service(config, data_dir) as (session, models):
        chosen = choose(labels.tasks(session), task, pi_qual_version)
        stored = labels.put(session, models, _scan(session, assessment_id), chosen, answer, operator())
    typer.echo(f"Labelled {stored.label}.")


@app.command()
def unlabel(
    assessment_id: AssessmentId, task: TaskName, data_dir: DataDir = None, config: Config = None
) -> None:
    """Withdraw a label."""
    from prostate_qc.site import labels

    with _service(config, data_dir) as (session, _):
        labels.remove(session, _scan(session, assessment_id), task, operator())
    typer.echo(f"The scan has no {task} label now.")


@app.command("import")
def import_file(
    table: Annotated[Path, typer.Argument(help="A CSV with accession_number or assessment_id, and label.")],
    task: Annotated[str | None, typer.Option(help="For rows that name none.")] = None,
    pi_qual_version: Version = None,
    data_dir: DataDir = None,
    config: Config = None,
) -> None:
    """Import labels from a spreadsheet: all of them, or none if a row is bad."""
    from prostate_qc.site.label_import import COLUMNS, import_labels
    from prostate_qc.spreadsheets.reading import read_table

    store, rows = existing_store(config, data_dir), read_table(table, COLUMNS)
    count = import_labels(store, rows, task=task, pi_qual_version=pi_qual_version, by=operator())
    typer.echo(f"Imported {count} labels.")


@app.command()
def build(
    task: TaskName,
    ensemble: Annotated[bool, typer.Option("--ensemble", help="Refit AutoIQ's ensemble instead.")] = False,
    scanner: Scanner = None,
    pi_qual_version: Version = None,
    only: Annotated[
        list[str] | None, typer.Option(help="An assessment ID; repeat it to choose the scans.")
    ] = None,
    as_json: AsJson = False,
    data_dir: DataDir = None,
    config: Config = None,
) -> None:
    """Build a prototype set from the labels, and review it beside the present one. It starts inactive."""
    from prostate_qc.site import adaptation
    from prostate_qc.site.prototype_sets import Kind

    with _service(config, data_dir) as (session, models):
        row = adaptation.build(
            session,
            models,
            Kind.ENSEMBLE if ensemble else Kind.PROTOTYPES,
            task,
            scanner=scanner,
            pi_qual_version=pi_qual_version,
            assessment_ids=only or (),
            by=operator(),
        )
        session.commit()
        _show(session, models, row, as_json=as_json)


@app.command("list")
def list_adaptations(as_json: AsJson = False, data_dir: DataDir = None, config: Config = None) -> None:
    """Show every prototype set and refitted ensemble, the active ones first; with --json, one a line."""
    from prostate_qc.site import adaptation

    with _service(config, data_dir) as (session, models):
        for row in adaptation.newest(session, adaptation.LARGEST_ID):
            _show(session, models, row, as_json=as_json)


@app.command()
def activate(adaptation_id: Id, data_dir: DataDir = None, config: Config = None) -> None:
    """Let a set or an ensemble answer from the next exam on."""
    from prostate_qc.site import adaptation

    with _service(config, data_dir) as (session, models):
        adaptation.activate(session, models, _adaptation(session, adaptation_id), operator())
    typer.echo(f"Activated {adaptation_id}.")


@app.command()
def roll_back(adaptation_id: Id, data_dir: DataDir = None, config: Config = None) -> None:
    """Withdraw an active one, so that what answered before it answers again."""
    from prostate_qc.site import adaptation

    with _service(config, data_dir) as (session, _):
        adaptation.roll_back(session, _adaptation(session, adaptation_id), operator())
    typer.echo(f"Rolled back {adaptation_id}.")


@app.command()
def discard(adaptation_id: Id, data_dir: DataDir = None, config: Config = None) -> None:
    """Delete one that is not active. Labels stay."""
    from prostate_qc.site import adaptation

    with _service(config, data_dir) as (session, _):
        adaptation.discard(session, _adaptation(session, adaptation_id), operator())
    typer.echo(f"Discarded {adaptation_id}.")


@contextmanager
def _service(config: Path | None, data_dir: Path | None) -> Iterator[tuple["Session", "Installed"]]:
    """The write lock is taken only at the first change, so that a refit does not hold up the listener."""
    from prostate_qc.site.prototype_sets import installed

    store = existing_store(config, data_dir)
    with store.session() as session:
        yield session, installed(store)
        session.commit()


def _scan(session: "Session", assessment_id: str) -> "Assessment":
    from prostate_qc.store.tables import Assessment

    if (scan := session.get(Assessment, assessment_id)) is None:
        raise ProstateQCError(f"There is no assessment {assessment_id}.")
    return scan


def _adaptation(session: "Session", adaptation_id: int) -> "Adaptation":
    from prostate_qc.site import adaptation

    if (row := adaptation.find(session, adaptation_id)) is None:
        raise ProstateQCError(f"There is no adaptation {adaptation_id}.")
    return row


def _show(session: "Session", models: "Installed", row: "Adaptation", *, as_json: bool) -> None:
    from prostate_qc.site import adaptation

    found = adaptation.document(session, models, row)
    scope = found.scanner or "whole site"
    if as_json:
        return typer.echo(found.model_dump_json())
    typer.echo(f"{found.id}: {found.task} {found.kind} {found.version}, {scope}, {found.state}")
    if found.obstacle:
        typer.echo(f"  {found.obstacle}")
    if review := found.review:
        scans = " and ".join(f"{count} {name}" for name, count in review.scans.items())
        typer.echo(f"  {review.method.replace('_', ' ')}, on {scans} of {review.patients} patients")
        for name, scores in (
            ("this one", review.candidate),
            (f"present ({review.present_version})", review.present),
        ):
            if scores:
                typer.echo(
                    f"  {name}: balanced accuracy {scores.balanced_accuracy:.0%}, "
                    f"sensitivity {scores.recall:.0%}, specificity {scores.specificity:.0%}, "
                    f"AUC {scores.auc:.2f}"
                )
        if review.gain is not None:
            typer.echo(f"  gain in balanced accuracy: {100 * review.gain:+.0f} points")
    return None
