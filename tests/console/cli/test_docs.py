"""The guide and the command reference, held against the command itself."""

import re
from pathlib import Path

from qdeck_console.cli.main import app
from qdeck_console.tui.glossary import GLOSSARY

DOCS = Path(__file__).parents[3] / "docs"
GUIDE = (DOCS / "guide.md").read_text()


def test_the_guides_commands_print_what_it_shows(unstarted, terminal):
    for name, script in re.findall(r"Save this as `(.+?)`:\s+```sh\n(.*?)```", GUIDE, re.DOTALL):
        (unstarted.work / name).write_text(script)
    sessions = "".join(re.findall(r"```console\n(.*?)```", GUIDE, re.DOTALL))
    steps = re.split(r"^\$ ", sessions, flags=re.MULTILINE)[1:]
    assert len(steps) > 20
    for step in steps:
        command, *shown = step.splitlines()
        session = terminal(unstarted, "bash", "-c", command, NO_COLOR="1")
        printed = " ".join(session.read_until().split())
        assert session.process.returncode == ("did not succeed" in step), f"{command}: {printed}"
        pieces = (re.escape(piece.strip()) for line in shown for piece in line.split("..."))
        assert re.search(".*".join(filter(None, pieces)), printed), f"{command}: {printed}"


def test_the_guides_glossary_is_the_consoles():
    rows = re.findall(r"^\| (.+?) \| (.+) \|$", GUIDE.partition("## Glossary")[2], re.MULTILINE)
    assert rows[1:] == list(GLOSSARY.items())


def test_the_manual_names_every_subcommand_and_option():
    reference = "".join(page.read_text() for page in DOCS.glob("*.md"))
    commands = dict(app.commands)
    for group in "node", "queue":
        commands |= {f"{group} {name}": sub for name, sub in commands.pop(group).commands.items()}
    commands = {name: command for name, command in commands.items() if not command.hidden}
    options = {flag for sub in commands.values() for param in sub.params for flag in param.opts}
    wanted = [*(f"qdeck {name}" for name in commands), *(o for o in options if o.startswith("-"))]
    assert [words for words in wanted if not re.search(rf"{words}\b", reference)] == []
