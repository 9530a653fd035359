"""The entry point. Commands import what is heavy only when they run, so that `--help` is quick."""

import sys

import typer

from prostate_qc.cli import tokens
from prostate_qc.errors import ProstateQCError

app = typer.Typer(
    help="Measures distortion in prostate diffusion MRI. For research use: not a medical device.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(tokens.app, name="tokens")


def main() -> None:
    try:
        app()
    except (ProstateQCError, OSError) as error:
        sys.exit(f"prostate-qc: {error}")
