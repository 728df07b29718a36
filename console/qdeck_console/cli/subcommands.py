"""The subcommands, in the order of the help. Each module is loaded only if it is needed."""

import shlex
import signal
from collections import UserDict
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from operator import attrgetter
from typing import Any

import click

from qdeck_protocol.calls import QueueVerb
from qdeck_protocol.refusal import Fault, Refusal

# Each is a module and a function in it, whose name is the subcommand's.
_TOP = """
    submitting.run listing.jobs listing.history inspecting.check
    inspecting.why inspecting.show comparing.diff following.logs waiting.wait
    acting.hold acting.release acting.cancel acting.alter submitting.retry
    listing.queues listing.nodes demo.demo cluster.up cluster.down cluster.status
    shell.shell submitting.submit policy.suspend policy.resume policy.requeue
    accounting.gaps accounting.shares accounting.report
    policy.start policy.pause policy.reserve policy.reservations policy.unreserve
    replay.replay flavours.env
    admin.restart admin.reload admin.doctor admin.backup admin.audit admin.units
    admin_nodes.join remote.whereabouts
"""
_NODE = """
    acting.drain acting.resume admin_nodes.add admin_nodes.invite
    admin_nodes.members admin_nodes.remove admin_nodes.dead
"""
_QUEUE = " ".join(f"policy.queue_commands.{verb}" for verb in QueueVerb)
# Words that begin with a dash are arguments here: qsub's options, and negated search words.
_DASHED_WORDS = {"ignore_unknown_options": True, "help_option_names": ["--help"]}
_AS_QSUB = ("check", "submit")
_PARSING: dict[str, dict[str, Any]] = {
    "run": {"allow_interspersed_args": False},
    **dict.fromkeys(("jobs", "history", *_AS_QSUB), _DASHED_WORDS),
}
_OTHER_WORDS = {
    **dict.fromkeys(("kill", "del", "delete", "rm"), "cancel"),
    **dict.fromkeys(("ls", "list", "ps", "stat"), "jobs"),
    **dict.fromkeys(("cat", "tail", "output"), "logs"),
    "info": "show",
}


class _Commands(UserDict[str, Any]):
    """Holds each command's place until it is asked for."""

    def __init__(self, places: str) -> None:
        super().__init__({place.rpartition(".")[2]: place for place in places.split()})

    def __getitem__(self, name: str) -> Any:
        if isinstance(place := self.data[name], str):
            module, _, path = place.partition(".")
            function = attrgetter(path)(import_module(f"{__package__}.{module}"))
            self[name] = click.command(
                name,
                short_help=function.__doc__.partition("\n")[0].partition(". ")[0].rstrip(".") + ".",
                context_settings=_PARSING.get(name),
                hidden=name == "whereabouts",
            )(function)
        return self.data[name]


class _Group(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


class Subcommands(_Group):
    def __init__(self, name: str, **more: Any) -> None:
        super().__init__(name, _Commands(_TOP), **more)
        for group, places, help_text in (
            ("queue", _QUEUE, "Stop, start, close or open queues."),
            ("node", _NODE, "Add, drain, resume or remove nodes."),
        ):
            self.add_command(_Group(group, _Commands(places), help=help_text))

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _ending_as_by_signal():
            return super().parse_args(ctx, ["--help"] if args == ["help"] else args)

    def invoke(self, ctx: click.Context) -> Any:
        with _ending_as_by_signal():
            return super().invoke(ctx)

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        """Other tools' words for a subcommand lead to ours."""
        if args and (ours := _OTHER_WORDS.get(args[0])) and not ctx.resilient_parsing:
            line = shlex.join(["qdeck", ours, *args[1:]])
            raise Refusal(Fault.USAGE, f"There is no qdeck {args[0]}. Did you mean: {line}")
        if args in (["jobs", "-h"], ["history", "-h"]):  # Hardly a search for what lacks an h.
            args = [args[0], "--help"]
        if "--" in args and args[0] in _AS_QSUB:  # Click eats one, and qsub needs its own.
            place = args.index("--")
            args = [*args[:place], "--", *args[place:]]
        return super().resolve_command(ctx, args)


@contextmanager
def _ending_as_by_signal() -> Iterator[None]:
    """Click would exit with 1, which says that a job failed."""
    try:
        yield
    except KeyboardInterrupt:
        raise SystemExit(128 + signal.SIGINT) from None
    except BrokenPipeError:
        raise SystemExit(128 + signal.SIGPIPE) from None
