"""The `qdeck` command."""

import sys

import typer

from qdeck_console.cli import cluster
from qdeck_console.cli.output import warn
from qdeck_protocol.refusal import Refusal

app = typer.Typer(pretty_exceptions_enable=False)
for command in cluster.up, cluster.down, cluster.status:
    app.command()(command)


def main() -> None:
    try:
        app(prog_name="qdeck")
    except Refusal as refusal:
        warn(refusal.text)
        sys.exit(1)
