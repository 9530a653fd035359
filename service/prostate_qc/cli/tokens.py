"""`prostate-qc tokens`: manage access tokens on the service's own machine, without needing one."""

import getpass
from typing import Annotated, Literal

import typer

from prostate_qc.cli.serve import Config, DataDir, existing_store
from prostate_qc.errors import ProstateQCError

app = typer.Typer(help="Create, list and revoke access tokens.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(help="Who or what uses the token, as the audit trail will show it.")]


@app.command()
def create(
    name: Name,
    role: Annotated[Literal["technologist", "reader", "administrator"], typer.Option()] = "technologist",
    data_dir: DataDir = None,
    config: Config = None,
) -> None:
    """Print a new token. It cannot be shown again."""
    from prostate_qc.store.access import tokens

    with existing_store(config, data_dir).write() as session:
        secret = tokens.create(session, name, tokens.Access(role), by=operator())
    typer.echo(secret)


@app.command("list")
def list_tokens(data_dir: DataDir = None, config: Config = None) -> None:
    """List every token's name, role and state."""
    from prostate_qc.store.access import tokens

    with existing_store(config, data_dir).write() as session:
        for token in tokens.listed(session):
            state = f"revoked {token.revoked_at:%Y-%m-%d}" if token.revoked_at else "active"
            typer.echo(f"{token.name}\t{token.role}\tcreated {token.created_at:%Y-%m-%d}\t{state}")


@app.command()
def revoke(name: Name, data_dir: DataDir = None, config: Config = None) -> None:
    """End a token, and the browser sessions opened with it, at once."""
    from prostate_qc.store.access import tokens

    with existing_store(config, data_dir).write() as session:
        if tokens.revoke(session, name, by=operator()) is None:
            raise ProstateQCError(f"There is no token called {name}.")
    typer.echo(f"Revoked {name}.")


def operator() -> str:
    return f"{getpass.getuser()} (command line)"
