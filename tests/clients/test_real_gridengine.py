"""The same session through Debian's Grid Engine and through qdeck leaves the same traces."""

import re
import subprocess

from tests.bench import contenders
from tests.support.gridengine import switch_to_gridengine
from tests.support.needs import need

PARALLEL_ENVIRONMENT = """pe_name smp
slots 16
user_lists NONE
xuser_lists NONE
start_proc_args NONE
stop_proc_args NONE
allocation_rule $pe_slots
control_slaves FALSE
job_is_first_task TRUE
urgency_slots min
accounting_summary FALSE
qsort_args NONE
"""
VARIABLES = """ARC JOB_ID JOB_NAME NHOSTS NQUEUES NSLOTS PE QUEUE REQNAME REQUEST
RESTARTED SGE_ACCOUNT SGE_ARCH SGE_CELL SGE_CWD_PATH SGE_O_WORKDIR SGE_STDERR_PATH SGE_STDIN_PATH
SGE_STDOUT_PATH SGE_TASK_FIRST SGE_TASK_ID SGE_TASK_LAST SGE_TASK_STEPSIZE HOSTNAME PWD
FROM_FILE GIVEN COPIED"""
FILES = {
    ".sge_request": "-cwd\n-v FROM_FILE=yes\n",
    "show.sh": f"""#!/bin/sh
for name in {" ".join(VARIABLES.split())}; do echo "$name=$(printenv $name || echo unset)"; done
echo "$# arguments: $*"; echo to the error file >&2
[ -z "$PE_HOSTFILE" ] || cat "$PE_HOSTFILE"
""",
    "late.sh": """#!/bin/sh
#$ -S /bin/sh -j y   # Two options and a comment.
echo out; echo error >&2
#$ -N late
#$ -o 'logs/$JOB_NAME.$JOB_ID'
""",
    "again.sh": '#!/bin/sh\necho "$RESTARTED"; [ "$RESTARTED" = 1 ] || exit 99\n',
    "stuck.sh": "#!/bin/sh\necho attempt; [ -e cleared ] || exit 100\n",
    "gated.sh": "#!/bin/sh\nuntil [ -e gate ]; do sleep 0.1; done; echo first >>order; exit 1\n",
    "appended": "already here\n",
    "input": "read from a file\n",
}
SESSION = r"""
say() { echo "> $*"; { errors=$("$@" 2>&1 >&3); } 3>&1; echo "exit $?, errors: $errors"; }
quietly() { "$@" >/dev/null 2>&1 && echo "worked: $*" || echo "failed: $*"; }
await() { until qstat | grep -q "$1"; do sleep 0.1; done; }
mkdir logs elsewhere
export COPIED='a b'

say qsub show.sh one 'two words' -N argument
say qsub -N wide -pe smp 2 -A lab -l h_rt=0:10:0,h_vmem=1G -v GIVEN=1,COPIED show.sh
say qsub -terse -t 2-6:2 -tc 1 -o logs -e logs/ show.sh
say qsub -t 3 -V -N one -o 'task.$TASK_ID' -wd "$PWD/elsewhere" show.sh
say qsub late.sh
say qsub -b y -o appended echo '$JOB_ID' 'a   b'
say qsub -b y -shell n -N direct /bin/echo '$JOB_ID' 'a   b'
say qsub -b y -i input /bin/cat
say qsub -N requeued again.sh
echo 'echo $JOB_NAME' | say qsub
say qsub -sync y -hold_jid '*' -b y true

say qsub -N stuck stuck.sh
say qsub -N a_name_that_is_long gated.sh
say qsub -hold_jid 'a_name*,9999' -b y -N second 'echo second >>order'
say qsub -h -t 1-9:2 -N parked -b y true
await ' Eqw '; await ' r .*@'
qstat | sort
qstat -f | sed 's/BIP.*//' | sort
qstat -xml | grep -v -e xmlns -e '^<job_info' -e _time -e _prio | sort
qstat -j 13 | grep -E '^(job_number|job_name|owner|cwd|account|sge_o_workdir):'
say qhold 14
say qrls 14
say qalter -N renamed 15
say qdel 15.3
say qdel renamed
say qdel 9999
say qdel nobody
say qstat -j 9999
touch cleared; qmod -cj 12 >/dev/null
touch gate
say qsub -sync y -hold_jid stuck,second -b y exit 3
say qsub -sync y -t 1-1 -b y true
say qstat
say qconf -sql
say qconf -sel
qconf -sp smp | grep -E '^(pe_name|allocation_rule) '
qconf -sq batch | grep -E '^(qname|qtype|rerun|shell_start_mode|h_rt|h_vmem) '
qhost | head -3
qstat -g c | head -2

for wrong in '-q none' '-l none=1' '-l h_rt=2:00' '-pe none 2' '-t 0-3' '-j oe' -none; do
    quietly qsub -h $wrong show.sh
done
quietly qsub missing.sh
quietly qconf -sq none
quietly qconf -sp none
quietly qhold 9999
"""


def traces(folder, words, env, host):
    """What the session printed, and every file, without what must differ."""
    for name, text in FILES.items():
        (folder / name).write_text(text)
    printed = subprocess.run(
        [*words, "timeout", "60", "sh", "-c", SESSION],
        cwd=folder,
        env=env | {"PWD": str(folder)},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )

    def plain(text):
        text = text.replace(str(folder), "FOLDER").replace("//", "/")
        text = re.sub(r"\d\d/\d\d/\d{4} \d\d:\d\d:\d\d| 0\.\d{5} ", " ~ ", text)
        return re.sub(rf"\b{host}\b *", "HOST ", text).splitlines()

    files = (path for path in folder.rglob("*") if path.is_file())
    found = {str(path.relative_to(folder)): plain(path.read_text()) for path in files}
    return plain(printed.stdout + printed.stderr), found


def test_both_leave_the_same_traces(cluster, tmp_path):
    obstacle = contenders.obstacle("gridengine")
    need(not obstacle, f"Grid Engine ({obstacle})")
    (folder := tmp_path / "work").mkdir()
    (tmp_path / "smp").write_text(PARALLEL_ENVIRONMENT)
    with contenders.peer("gridengine", tmp_path / "real") as real:
        for words in ("-Ap", tmp_path / "smp"), ("-aattr", "queue", "pe_list", "smp", "batch"):
            subprocess.run([*real.enter, "qconf", *words], env=real.variables, check=True)
        their_lines, their_files = traces(folder, real.enter, real.variables, "node")
    our_lines, our_files = traces(cluster.work, [], switch_to_gridengine(cluster).env, "n1")

    assert their_files["order"] == ["first", "second"]
    assert our_files == their_files
    assert our_lines == their_lines
