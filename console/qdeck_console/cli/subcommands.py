"""How a function becomes a subcommand."""

import shlex
from collections.abc import Callable
from typing import Any

import typer
from typer.core import TyperArgument, TyperCommand, TyperGroup

from qdeck_protocol.refusal import Fault, Refusal

_OTHER_WORDS = {
    **dict.fromkeys(("kill", "del", "delete", "rm"), "cancel"),
    **dict.fromkeys(("ls", "list", "ps", "stat"), "jobs"),
    **dict.fromkeys(("cat", "tail", "output"), "logs"),
    "info": "show",
}


class Subcommands(TyperGroup):
    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        """Other tools' words for a subcommand lead to ours."""
        if args and (ours := _OTHER_WORDS.get(args[0])) and not ctx.resilient_parsing:
            line = shlex.join(["qdeck", ours, *args[1:]])
            raise Refusal(Fault.USAGE, f"There is no qdeck {args[0]}. Did you mean: {line}")
        return super().resolve_command(ctx, args)


class Subcommand(TyperCommand):
    def collect_usage_pieces(self, ctx: object) -> list[str]:
        """Arguments as their metavars spell them, without typer's braces."""
        arguments = (param for param in self.params if isinstance(param, TyperArgument))
        return ["[OPTIONS]", *(str(argument.metavar) for argument in arguments)]


def add(group: typer.Typer, *commands: Callable[..., None], **parsing: object) -> None:
    for command in commands:
        group.command(cls=Subcommand, context_settings=parsing)(command)
