"""`prostate-qc pull`."""

from collections import Counter
from datetime import date, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from prostate_qc.cli.reading import progress
from prostate_qc.cli.serve import Config, DataDir, existing_store
from prostate_qc.errors import ProstateQCError

if TYPE_CHECKING:
    from prostate_qc.pipeline.pull.fetch import Outcome

DAY_FORMATS = ["%Y-%m-%d", "%Y%m%d"]


def pull(
    first: Annotated[
        datetime | None,
        typer.Option("--from", help="The first day.", formats=DAY_FORMATS, metavar="YYYY-MM-DD"),
    ] = None,
    last: Annotated[
        datetime | None,
        typer.Option(
            "--to", help="The last day.  [default: today]", formats=DAY_FORMATS, metavar="YYYY-MM-DD"
        ),
    ] = None,
    accessions: Annotated[
        Path | None, typer.Option(help="Instead of days: a text file or spreadsheet of accession numbers.")
    ] = None,
    description: Annotated[
        str | None, typer.Option(help="Take the studies whose description fits this, such as '*pelvis*'.")
    ] = None,
    host: Annotated[str | None, typer.Option(help="Of PACS.  [default: the setting pacs.host]")] = None,
    port: Annotated[int | None, typer.Option(help="Of PACS.  [default: pacs.port]")] = None,
    called_ae: Annotated[str | None, typer.Option(help="Of PACS.  [default: pacs.ae_title]")] = None,
    destination: Annotated[
        str | None, typer.Option(help="The AE title that PACS knows the service by.  [default: ae_title]")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list what would be moved.")] = False,
    send_reports: Annotated[bool, typer.Option("--send-reports", help="Send the results to PACS.")] = False,
    account: Annotated[
        Path | None, typer.Option(help="Write what became of each exam to this CSV file.")
    ] = None,
    pause_s: Annotated[float, typer.Option(min=0, help="Seconds of rest for PACS after each exam.")] = 1,
    ahead: Annotated[int, typer.Option(min=1, help="How many pulled exams may wait for the workers.")] = 8,
    keep_free_mb: Annotated[
        int, typer.Option(min=0, help="Stop when less than this is free above min_free_mb.")
    ] = 4096,
    data_dir: DataDir = None,
    config: Config = None,
) -> None:
    """Find prostate exams in PACS, and have them moved to the running service. Run it again to resume."""
    from prostate_qc.pipeline.pull.accessions import read_accessions
    from prostate_qc.pipeline.pull.archive import Archive, pacs_of
    from prostate_qc.pipeline.pull.fetch import MISSED, Fetcher, Wishes
    from prostate_qc.pipeline.pull.pace import require_service

    if bool(accessions) == bool(first) or (accessions and (last or description)):
        raise typer.BadParameter("give either --from (with --to and --description), or --accessions.")
    days = (first.date(), last.date() if last else date.today()) if first else None
    if days and days[0] > days[1]:
        raise typer.BadParameter("--from is later than --to.")
    if account and accessions and account.resolve() == accessions.resolve():
        raise typer.BadParameter("--account would overwrite the list of accession numbers.")
    numbers = read_accessions(accessions) if accessions else []
    store = existing_store(config, data_dir)
    settings = store.settings
    if send_reports and not settings.pacs:
        raise ProstateQCError("--send-reports needs the service to have the `pacs` settings.")
    peer = pacs_of(settings, host=host, port=port, ae_title=called_ae)
    if not dry_run:
        require_service(store)
    wishes = Wishes(
        destination or settings.ae_title, description, send_reports, dry_run, pause_s, ahead, keep_free_mb
    )
    outcomes: list[Outcome] = []
    _write(account, outcomes)  # now, since a wrong path must not show only after hours
    try:
        with Archive(peer) as archive:
            fetcher = Fetcher(store, archive, wishes)
            typer.echo(f"Asking {peer}", err=True)
            if days:
                fetched = fetcher.by_date(progress(fetcher.studies_between(*days), "Going through studies"))
            else:
                fetched = fetcher.by_accession(progress(numbers, "Going through accession numbers"))
            for each in fetched:
                outcomes.append(each)
                name = f"{each.study_date} {each.accession_number or each.study_instance_uid}".strip()
                typer.echo(f"{name}: {each.fate}. {each.reason}".strip())
    except ProstateQCError as error:
        raise ProstateQCError(f"{error}{' Run the same command again to go on.' * bool(outcomes)}") from error
    finally:
        _write(account, outcomes)
        if counts := Counter(each.fate for each in outcomes):
            typer.echo(f"Exams: {', '.join(f'{count} {fate}' for fate, count in counts.items())}.")
    if not outcomes:
        typer.echo("PACS lists no prostate exam for these days.")
    if any(each.fate in MISSED for each in outcomes):
        raise typer.Exit(1)


def _write(account: Path | None, outcomes: list["Outcome"]) -> None:
    from prostate_qc.pipeline.pull.fetch import Outcome
    from prostate_qc.spreadsheets.writing import write_csv

    if account:
        with account.open("wb") as file:
            write_csv(file, Outcome._fields, outcomes)
