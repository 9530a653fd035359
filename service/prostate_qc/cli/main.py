"""The entry point. Commands import what is heavy only when they run, so that `--help` is quick."""

import sys
from collections.abc import Callable

import typer

from prostate_qc.cli import (
    adapt,
    assess,
    backup,
    demo,
    evaluate,
    evaluate_site,
    few_shot,
    inspect,
    pull,
    readability,
    retention,
    segment,
    send,
    serve,
    t2,
    tokens,
    train,
)
from prostate_qc.cores import share_cores
from prostate_qc.errors import ProstateQCError

app = typer.Typer(
    help="Judges whether a prostate MRI can be read. For research use: not a medical device.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _register(group: typer.Typer, *commands: Callable[..., None]) -> None:
    for command in commands:
        group.command()(command)


_register(app, serve.serve, demo.demo, assess.assess, inspect.inspect, segment.segment, send.send, pull.pull)
_register(app, serve.migrate, serve.health, backup.backup, backup.restore, retention.retention)
_register(train.app, few_shot.protonet)
_register(evaluate.app, readability.readability)
_register(evaluate.app, evaluate_site.autoiq, evaluate_site.fields, few_shot.few_shot, few_shot.ablations)
train.app.command("t2")(t2.train_t2)
evaluate.app.command("t2")(t2.evaluate_t2)
app.add_typer(train.app, name="train")
app.add_typer(evaluate.app, name="evaluate")
app.add_typer(adapt.app, name="adapt")
app.add_typer(tokens.app, name="tokens")


def main() -> None:
    share_cores()
    try:
        app()
    except (ProstateQCError, OSError) as error:
        sys.exit(f"prostate-qc: {error}")
