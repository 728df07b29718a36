"""Scripts as people really write and paste them do what was meant, or are refused."""

import os
import shutil

import pytest

from tests.support.needs import need


def notes(site, job):
    return " ".join(site.json("show", job)["reading"]["notes"])


def test_windows_line_endings_are_corrected_in_the_copy_only(site):
    text = b"#!/bin/bash\r\n#PBS -q short\r\n#PBS -N dos\r\necho hi\r\n"
    (site.work / "job.sh").write_bytes(text)
    job = site.qsub("job.sh")
    ended = site.wait_for(job)
    assert (ended["exit_status"], ended["queue"]) == ("0", "short")
    assert (site.work / f"dos.o{job.removesuffix('.srv')}").read_bytes() == b"hi\n"
    assert (site.work / "job.sh").read_bytes() == text
    assert "Windows" in notes(site, job)


def test_a_directive_below_a_command_is_ignored_with_a_note(site):
    job = site.qsub("-h", script="#!/bin/bash\nset -eu\n#PBS -l walltime=6:00:00\n")
    assert "Resource_List.walltime" not in site.attributes(job)
    assert "line 3 is ignored because line 2 (set -eu) is a command" in notes(site, job)


def test_a_typographic_dash_is_refused_with_the_line_corrected(site):
    refusal = site.refused("qsub", stdin="#!/bin/sh\n#PBS –l nodes=1:ppn=4\ntrue\n")
    assert "line 2" in refusal and "U+2013" in refusal
    corrected = refusal.partition("Corrected:")[2].strip()
    job = site.qsub("-h", script=f"{corrected}\ntrue\n")
    assert site.attributes(job)["Resource_List.nodes"] == "1:ppn=4"


@pytest.mark.parametrize(
    ("typed", "read", "note"),
    [
        ("2:00", "00:02:00", "means 2 minutes"),
        ("45", "00:00:45", "means 45 seconds"),
        ("1.5:00:00", "01:30:00", ""),
        ("1-12:00:00", "36:00:00", ""),
    ],
)
def test_walltime_spellings(site, typed, read, note):
    job = site.qsub("-h", "-l", f"walltime={typed}")
    assert site.attributes(job)["Resource_List.walltime"] == read
    assert not note or note in notes(site, job)


@pytest.mark.parametrize(("typed", "mebibytes"), [("4g", 4096), ("4GB", 4096), ("1.5gb", 1536)])
def test_memory_units(site, typed, mebibytes):
    job = site.qsub("-h", "-l", f"mem={typed}")
    assert site.json("show", job)["row"]["memory"] == mebibytes * 2**20


def test_a_bare_number_for_memory_is_refused(site):
    assert "Did you mean 4000mb?" in site.refused("qsub", "-l", "mem=4000")


@pytest.mark.parametrize(
    ("line", "seen"),
    [("IDS=a,b qsub -v IDS run.sh", "a,b|"), ("""qsub -v "IDS='a,b',N=2" run.sh""", "a,b|2")],
)
def test_commas_in_a_variable_reach_the_job(site, line, seen):
    (site.work / "run.sh").write_text('#PBS -o seen\nprintf "%s|%s" "$IDS" "$N"\n')
    site.wait_for(site.ok("bash", "-c", line).strip())
    assert (site.work / "seen").read_text() == seen


def test_the_first_line_beats_a_tcsh_that_reads_the_profile(cluster):
    tcsh = need(shutil.which("tcsh"), "tcsh")
    script = '#!/bin/bash\nwords=(one two)\necho "${words[1]}"\n'
    job = cluster.qsub("-S", tcsh, "-o", "seen", script=script, env={"SHELL": tcsh})
    assert cluster.wait_for(job)["exit_status"] == "0"
    assert (cluster.work / "seen").read_text() == "two\n"
    assert "/bin/bash (the script's #! line)" in cluster.ok("qdeck", "show", job)


def test_names_paths_and_variables_need_not_be_utf8(site):
    odd = os.fsdecode(b"caf\xe9")
    (site.work / odd).mkdir()
    (site.work / f"{odd}.sh").write_bytes(b'printf "%s|%s|\xff|%s" "$ODD" "$1" "${PWD##*/}"\n')
    options = "-v", "ODD", "-F", odd, "-d", odd, "-o", site.work / odd / f"{odd}.out"
    job = site.qsub(*options, f"{odd}.sh", env={"ODD": f"{odd},\n\x1b[2J"})
    assert site.wait_for(job)["exit_status"] == "0"
    seen = (site.work / odd / f"{odd}.out").read_bytes()
    assert seen == b"caf\xe9,\n\x1b[2J|caf\xe9|\xff|caf\xe9"
    for words in ("qstat",), ("qstat", "-f", job), ("qdeck", "jobs"), ("qdeck", "show", job):
        printed = site.ok(*words)
        assert "caf" in printed and "\x1b" not in printed
    assert site.json("show", job)["row"]["name"] == "caf_.sh"
