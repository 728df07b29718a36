import os
import shutil
import stat
import sys

import pytest

from qdeck_daemon.agent.launcher.recipe import choose_interpreter
from qdeck_protocol.agents import Ended, Kill
from qdeck_protocol.reasons import End
from qdeck_protocol.runs import Ending, RunKey


def installed(program):
    if not (path := shutil.which(program)):
        assert os.environ.get("CI") != "true", f"{program} must be installed"
        pytest.skip(f"{program} is not installed")
    return path


async def test_a_job_gets_its_arguments_variables_and_files_and_nothing_of_the_agents(node):
    odd = "a,b\n'\udcff"
    ended = await node.run(
        'printf "%s|" "$1" "$ODD" "$HOME" "$AGENT_SECRET"; cat "$HOSTS"; pwd; echo bad >&2',
        arguments=["two words"],
        variables={"ODD": odd},
        files={"HOSTS": "n1\n"},
    )
    assert (ended.ending.cause, ended.ending.exit_code) == (End.SUCCESS, 0)
    assert node.read() == f"two words|{odd}|{node.user_home}||n1\n{node.work}\n"
    assert node.read("err") == "bad\n"
    setup = ended.setup
    assert (setup.interpreter, setup.folder, setup.login_shell) == ("/bin/sh", str(node.work), "")
    assert setup.pid and "open files" in setup.limits
    base = {"HOME", "USER", "LOGNAME", "SHELL", "HOSTNAME", "PATH"}
    base |= {"TMPDIR", "OMP_NUM_THREADS", "QDECK_CORES", "QDECK_HOME", "QDECK_PROGRAMS", "HOSTS"}
    assert {name for name in setup.variables_set if not name.startswith(("OMPI", "HYDRA"))} == base


@pytest.mark.parametrize("login_shell", [False, True])
async def test_a_job_starts_clean(node, login_shell):
    script = """
        grep -E '^Sig(Blk|Ign)' /proc/self/status | cut -f2
        ls /proc/self/fd | xargs; readlink /proc/$$/fd/0; umask
        test "$(cut -d' ' -f6 /proc/$$/stat)" = $$
    """
    ended = await node.run(script, umask=0o027, login_shell=login_shell)
    assert ended.ending.cause is End.SUCCESS
    # Descriptor 3 is the folder that ls is reading.
    assert node.read().splitlines() == ["0" * 16, "0" * 16, "0 1 2 3", "/dev/null", "0027"]
    assert stat.S_IMODE((node.work / "out").stat().st_mode) == 0o640


async def test_output_is_replaced_then_appended_and_may_be_joined_or_discarded(node):
    (node.work / "out").write_text("stale\n")
    for attempt in 1, 2:
        await node.run(
            "echo a; echo b >&2", key=RunKey(9, None, attempt), error="out", output="out"
        )
    assert node.read() == "a\nb\na\nb\n"
    ended = await node.run("pwd >where; exit 3", folder="", output=os.devnull, error=os.devnull)
    assert (ended.ending.exit_code, ended.ending.error_lines) == (3, ())
    assert (node.user_home / "where").read_text() == f"{node.user_home}\n"


async def test_the_first_line_beats_the_shell_asked_for(node):
    ended = await node.run("a=(x y); echo ${a[1]}", "#!/usr/bin/env bash\n", shell="/bin/false")
    assert (node.read(), ended.setup.interpreter) == ("y\n", "/usr/bin/env bash")
    ended = await node.run("false; echo on", "#! /bin/sh  -e \r\n")
    assert (node.read(), ended.ending.exit_code) == ("", 1)
    for login_shell in False, True:
        ended = await node.run("print(6 * 7)", "", shell=sys.executable, login_shell=login_shell)
        assert (node.read(), ended.setup.interpreter) == ("42\n", sys.executable)


@pytest.mark.parametrize(
    ("script", "own_shell", "chosen"),
    [
        (b"echo hi", "/bin/tcsh", "/bin/tcsh"),
        (b"#!\necho hi", "/bin/tcsh", "/bin/tcsh"),
        (b"echo hi", "/usr/sbin/nologin", "/bin/sh"),
        (b"\xef\xbb\xbf#!/bin/bash\r\n", "/bin/tcsh", "/bin/bash"),
    ],
)
def test_the_users_own_shell_is_the_last_choice(script, own_shell, chosen):
    assert choose_interpreter(script, "", own_shell)[0] == [chosen]


@pytest.mark.parametrize(
    ("shell", "profile", "text"),
    [
        ("bash", ".bash_profile", "export A=profile B=profile; ulimit -Sn 99; cd /"),
        ("sh", ".profile", "export A=profile B=profile; ulimit -Sn 99; cd /"),
        ("zsh", ".zprofile", "export A=profile B=profile; ulimit -Sn 99; cd /"),
        ("tcsh", ".login", "setenv A profile; setenv B profile; limit descriptors 99; cd /"),
    ],
)
async def test_the_profile_is_read_but_the_jobs_variables_and_folder_win(
    node, shell, profile, text
):
    (node.user_home / profile).write_text(text + "\n")
    options = {"shell": installed(shell), "login_shell": True, "variables": {"B": "it's $mine!"}}
    ended = await node.run('echo "$A" "$B"; pwd; exit 7\n', "", **options)
    assert node.read() == f"profile it's $mine!\n{node.work}\n"
    assert (ended.ending.cause, ended.ending.exit_code) == (End.EXIT_CODE, 7)
    setup = ended.setup
    assert (setup.login_shell, setup.limits["open files"]) == (options["shell"], "99")
    assert setup.variables_set["A"] == "profile"
    assert not {"B", "QDECK_PYTHON", "LC_CTYPE"} & set(setup.variables_set)
    ended = await node.run("kill -SEGV $$", **options)
    assert (ended.ending.cause, ended.ending.signal) == (End.SIGNAL, 11)


async def test_functions_exported_by_the_profile_reach_a_bash_script(node):
    (node.user_home / ".bash_profile").write_text('module() { echo "did $1"; }; export -f module')
    await node.run("module load", "#!/bin/bash\n", shell="/bin/bash", login_shell=True)
    assert node.read() == "did load\n"


async def test_a_profile_that_exits_is_not_taken_for_success(node):
    (node.user_home / ".profile").write_text("echo goodbye >&2; exit 0")
    ending = (await node.run("true", shell="/bin/sh", login_shell=True)).ending
    assert (ending.cause, ending.error_lines) == (End.LAUNCH_FAILED, ("goodbye",))
    assert "profile" in ending.note


@pytest.mark.parametrize("login_shell", [False, True])
async def test_a_failed_launch_names_the_step_the_path_and_the_error(node, login_shell):
    missing = "No such file or directory"
    for changes, note in [
        ({"folder": "/no/where"}, f"enter the working folder /no/where: {missing}"),
        ({"output": "/no/out"}, f"open the output file /no/out: {missing}"),
        ({"error": "/"}, "open the error file /: Is a directory"),
        ({"shebang": "#!/no/perl -w\n"}, f"start the interpreter /no/perl: {missing}"),
        ({"variables": {"A": "x" * 200_000}}, "variables and arguments"),
        ({"variables": {"A": "x\0y"}}, "NUL"),
    ]:
        ending = (await node.run("true", login_shell=login_shell, **changes)).ending
        assert (ending.cause, ending.exit_code) == (End.LAUNCH_FAILED, None)
        assert note in ending.note


async def test_a_launch_that_blocks_delays_no_other_and_can_be_cancelled(node):
    os.mkfifo(node.work / "pipe")  # With no reader, opening it blocks as a hung mount does.
    stuck = [node.launch("true", output="pipe", error="pipe", kill_delay=0) for _ in range(3)]
    assert (await node.run("true")).ending.cause is End.SUCCESS
    for key in stuck:
        node.send(Kill(key, Ending(End.CANCELLED, 0)))
        assert (await node.ended(key)).ending.cause is End.CANCELLED


async def test_an_array_shares_one_script_which_is_removed_afterwards(node):
    keys = [RunKey(1, task) for task in range(200)]
    script = 'echo "$0" >>scripts; exit $CODE'
    node.send(*(node.order(script, key=key, variables={"CODE": str(key.task)}) for key in keys))
    for key in keys:
        assert (await node.ended(key)).ending.exit_code == key.task
    assert sum(isinstance(report, Ended) for report in node.reports) == 200
    scripts = node.read("scripts").splitlines()
    assert (len(scripts), len(set(scripts))) == (200, 1)
    await node.until(lambda: not os.path.exists(scripts[0]))
