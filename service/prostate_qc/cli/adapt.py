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

    from prostate_qc.site.adaptation.sets import Adaptation
    from prostate_qc.site.installed import Installed
    from prostate_qc.store.access.tokens import Caller
    from prostate_qc.store.tables import Assessment

app = typer.Typer(help="Adapt to this site from its readers' labels.", no_args_is_help=True)

TaskName = Annotated[str, typer.Argument(help="distortion, pi_qual, or a task of the site's own.")]
AssessmentId = Annotated[str, typer.Argument(help="As in the study document, or from `suggest`.")]
Id = Annotated[int, typer.Argument(min=0, max=2**31 - 1, help="As `list` shows it.")]
Scanner = Annotated[str | None, typer.Option(help="One scanner, instead of the whole site.")]
Version = Annotated[str | None, typer.Option(help="v1 or v2, for pi_qual.")]
Reader = Annotated[str | None, typer.Option(help="Whose grade it is, if not your own.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the REST API's document.")]


@app.command()
def tasks(data_dir: DataDir = None, config: Config = None) -> None:
    """List the tasks, with their classes and how many scans the readers have put in each."""
    from prostate_qc.site.grading import consensus, labels

    with _service(config, data_dir) as (session, _):
        for task in labels.tasks(session):
            counts = consensus.counts(task, consensus.graded(session, task))
            typer.echo("\t".join([task.name, *(f"{count} {name}" for name, count in counts.items())]))


@app.command()
def add_task(name: str, better: str, worse: str, data_dir: DataDir = None, config: Config = None) -> None:
    """Add a task of the site's own, with its better and its worse class."""
    from prostate_qc.site.grading import labels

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
    from prostate_qc.site.grading import labels
    from prostate_qc.site.grading.suggestions import suggestions
    from prostate_qc.site.tasks import named
    from prostate_qc.store.blinding import Sight

    with _service(config, data_dir) as (session, models):
        versions, sight = named(labels.tasks(session), task), Sight.of_anyone(session)
        for scan in suggestions(session, models, sight, versions, operator(), scanner, count):
            accession = "".join(filter(str.isprintable, scan.study.accession_number))
            typer.echo(f"{scan.id}\t{scan.scan.scanner}\t{accession}")


@app.command()
def label(
    assessment_id: AssessmentId,
    task: TaskName,
    answer: Annotated[str, typer.Argument(help="One of the task's classes, or the PI-QUAL score.")],
    pi_qual_version: Version = None,
    reader: Reader = None,
    data_dir: DataDir = None,
    config: Config = None,
) -> None:
    """Grade one assessed scan. Other readers' grades stay."""
    from prostate_qc.site.grading import labels
    from prostate_qc.site.tasks import choose

    with _service(config, data_dir) as (session, models):
        chosen = choose(labels.tasks(session), task, pi_qual_version)
        stored = labels.put(
            session,
            models,
            _scan(session, assessment_id),
            chosen,
            answer,
            reader=reader or operator(),
            by=operator(),
        )
    typer.echo(f"Labelled {stored.label}.")


@app.command()
def unlabel(
    assessment_id: AssessmentId,
    task: TaskName,
    reader: Reader = None,
    data_dir: DataDir = None,
    config: Config = None,
) -> None:
    """Withdraw one reader's grade."""
    from prostate_qc.site.grading import labels
    from prostate_qc.site.tasks import named

    with _service(config, data_dir) as (session, _):
        scan, reader = _scan(session, assessment_id), reader or operator()
        for version in named(labels.tasks(session), task):
            labels.remove(session, scan, version, reader=reader, by=operator())
    typer.echo(f"The scan has no {task} label from {reader} now.")


@app.command("import")
def import_file(
    table: Annotated[Path, typer.Argument(help="A CSV or .xlsx with accession_number and label.")],
    task: Annotated[str | None, typer.Option(help="For rows that name none.")] = None,
    pi_qual_version: Version = None,
    data_dir: DataDir = None,
    config: Config = None,
) -> None:
    """Import labels from a spreadsheet: all of them, or none if a row is bad."""
    from prostate_qc.site.grading.label_import import COLUMNS, import_labels
    from prostate_qc.spreadsheets.reading import read_table

    store, rows = existing_store(config, data_dir), read_table(table, COLUMNS)
    done = import_labels(store, rows, task=task, pi_qual_version=pi_qual_version, by=_caller())
    typer.echo(f"Imported {done.labels} labels. {done.summary}")


@app.command("export")
def export_file(
    table: Annotated[Path, typer.Argument(help="The .csv or .xlsx file to write.")],
    scanner: Scanner = None,
    data_dir: DataDir = None,
    config: Config = None,
) -> None:
    """Write every reader's grades, with their consensus and the verdicts."""
    from prostate_qc.site.grading.export import COLUMNS, rows
    from prostate_qc.spreadsheets.writing import write_csv, write_workbook

    with _service(config, data_dir) as (session, _):
        grades = rows(session, _caller(), None, scanner)
    try:
        with table.open("wb") as file:
            (write_workbook if table.suffix.lower() == ".xlsx" else write_csv)(file, COLUMNS, grades)
    except OSError as error:
        raise ProstateQCError(f"Cannot write {table}: {error.strerror}.") from error
    typer.echo(f"Wrote {len(grades)} grades to {table}.")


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
    from prostate_qc.site.adaptation import lifecycle
    from prostate_qc.site.adaptation.sets import Kind

    with _service(config, data_dir) as (session, models):
        row = lifecycle.build(
            session,
            models,
            Kind.ENSEMBLE if ensemble else Kind.PROTOTYPES,
            task,
            scanner=scanner,
            pi_qual_version=pi_qual_version,
            assessment_ids=only or (),
            by=_caller(),
        )
        session.commit()
        _show(session, models, row, as_json=as_json)


@app.command("list")
def list_adaptations(as_json: AsJson = False, data_dir: DataDir = None, config: Config = None) -> None:
    """Show every prototype set and refitted ensemble, the active ones first; with --json, one a line."""
    from prostate_qc.site.adaptation import lifecycle

    with _service(config, data_dir) as (session, models):
        for row in session.scalars(lifecycle.newest(session)):
            _show(session, models, row, as_json=as_json)


@app.command()
def activate(adaptation_id: Id, data_dir: DataDir = None, config: Config = None) -> None:
    """Let a set or an ensemble answer from the next exam on."""
    from prostate_qc.site.adaptation import lifecycle

    with _service(config, data_dir) as (session, models):
        lifecycle.activate(session, models, _adaptation(session, adaptation_id), operator())
    typer.echo(f"Activated {adaptation_id}.")


@app.command()
def roll_back(adaptation_id: Id, data_dir: DataDir = None, config: Config = None) -> None:
    """Withdraw an active one, so that what answered before it answers again."""
    from prostate_qc.site.adaptation import lifecycle

    with _service(config, data_dir) as (session, _):
        lifecycle.roll_back(session, _adaptation(session, adaptation_id), operator())
    typer.echo(f"Rolled back {adaptation_id}.")


@app.command()
def discard(adaptation_id: Id, data_dir: DataDir = None, config: Config = None) -> None:
    """Delete one that is not active. Labels stay."""
    from prostate_qc.site.adaptation import lifecycle

    with _service(config, data_dir) as (session, _):
        lifecycle.discard(session, _adaptation(session, adaptation_id), operator())
    typer.echo(f"Discarded {adaptation_id}.")


@contextmanager
def _service(config: Path | None, data_dir: Path | None) -> Iterator[tuple["Session", "Installed"]]:
    """The write lock is taken only at the first change, so that a refit does not hold up the listener."""
    from prostate_qc.site.installed import installed

    store = existing_store(config, data_dir)
    with store.session() as session:
        yield session, installed(store)
        session.commit()


def _caller() -> "Caller":
    """Whoever can open the data folder has an administrator's rights."""
    from prostate_qc.store.access.tokens import Access, Caller

    return Caller(operator(), Access.ADMINISTRATOR)


def _scan(session: "Session", assessment_id: str) -> "Assessment":
    from prostate_qc.store.tables import Assessment

    if (scan := session.get(Assessment, assessment_id)) is None:
        raise ProstateQCError(f"There is no assessment {assessment_id}.")
    return scan


def _adaptation(session: "Session", adaptation_id: int) -> "Adaptation":
    from prostate_qc.site.adaptation import lifecycle

    if (row := lifecycle.find(session, adaptation_id)) is None:
        raise ProstateQCError(f"There is no adaptation {adaptation_id}.")
    return row


def _show(session: "Session", models: "Installed", row: "Adaptation", *, as_json: bool) -> None:
    from prostate_qc.site.adaptation.document import document

    found = document(session, models, row, _caller())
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
        for missed in review.missed:
            typer.echo(f"  put in the other class: {found.scans[missed]}, labelled {found.support[missed]}")
    return None
