"""How a function becomes a subcommand."""

from collections.abc import Callable

import typer
from typer.core import TyperArgument, TyperCommand


class Subcommand(TyperCommand):
    def collect_usage_pieces(self, ctx: object) -> list[str]:
        """Arguments as their metavars spell them, without typer's braces."""
        arguments = (param for param in self.params if isinstance(param, TyperArgument))
        return ["[OPTIONS]", *(str(argument.metavar) for argument in arguments)]


def add(group: typer.Typer, *commands: Callable[..., None], **parsing: object) -> None:
    for command in commands:
        group.command(cls=Subcommand, context_settings=parsing)(command)
