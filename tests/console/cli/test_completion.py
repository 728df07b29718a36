"""Completion, by the Tab key in real shells."""

import pytest

PROFILES = {"bash": ".bashrc", "zsh": ".zshrc"}


@pytest.fixture(params=PROFILES)
def completed(request, shared, terminal, tmp_path):
    """Gives what a line has become after Tab."""
    shell, home = request.param, str(tmp_path)
    (tmp_path / PROFILES[shell]).write_text(
        'PS1="ready> "; bindkey -e; alias compinit="compinit -u"'
    )
    shared.ok(shell, "-c", "qdeck --install-completion; true", env={"HOME": home})
    session = terminal(shared, "setsid", "--wait", "--ctty", shell, "-i", HOME=home)
    session.read_until("ready> ")

    def complete(line):
        session.seen = b""
        session.type(f"{line}\t\x01echo \x05 > line; echo $((6 * 7))done\n")
        session.read_until("42done")
        return (tmp_path / "line").read_text().strip()

    yield complete
    session.type("exit\n")


def test_commands_options_nodes_queues_jobs_and_tasks_are_completed(shared, completed):
    job = shared.qsub("-h", "-t", "5,70,71").partition("[")[0]
    shared.ok("qdeck", "cancel", f"{job}-71")
    for typed, rest in {
        "qdeck his": "tory",
        "qdeck env g": "ridengine",
        "qdeck run --wallt": "ime",
        "qdeck node drain ": "n",
        "qdeck run --queue s": "hort",
        "qdeck run --queue=s": "hort",
        "qdeck run --cores=2 --queue=b": "atch",
        "qdeck run --nodes=": "n",
        f"qdeck why {job}-7": "",
        f"qdeck release {job}-7": "0",
        f"qdeck cancel --note=late {job}-7": "0",
        "qdeck why 999-": "",
    }.items():
        assert completed(typed) == typed + rest


def test_installing_twice_adds_one_line_and_keeps_the_profile(shared, tmp_path):
    env = {"HOME": str(tmp_path)}
    (tmp_path / ".bashrc").write_text("own=kept  # ~/.bash_completions/other.sh")
    for _ in range(2):
        shared.ok("bash", "-c", "qdeck --install-completion; true", env=env)
    assert (tmp_path / ".bashrc").read_text().count("source") == 1
    job = shared.ok("qdeck", "run", "--hold", "true").strip()
    typing = "COMP_WORDS=(qdeck why); COMP_CWORD=2; _qdeck_completion qdeck"
    line = f'. ~/.bashrc; {typing}; echo "$own" "${{COMPREPLY[0]}}"'
    assert shared.ok("bash", "-c", line, env=env) == f"kept {job}\n"
