"""What -help prints."""

VERSION = "8.1.9"  # The release whose behaviour is followed; tools read it from the first line.
_JOBS = "A JOB is 12, 12.3, 12.1-5, a name or a pattern."
_REQUESTS = """\
  -N NAME            the job's name
  -l h_rt=1:30:00    time limit
  -l h_vmem=4G       memory for each slot; mem_free books it without limiting it
  -l hostname=NODE   also gpu=1, exclusive, or a feature's name; see qconf -sc
  -pe smp 4          slots on one node; mpi: on any nodes
  -q QUEUE[@NODE]    the queue
  -cwd, -wd FOLDER   start here, or there, and not in the home folder"""
_CHANGEABLE = """\
  -o, -e PATH        output and errors, appended; -j y joins them
  -hold_jid LIST     wait until these jobs have ended; -hold_jid_ad: task by task
  -tc COUNT          the most tasks that run at once
  -a MMDDhhmm        not before this time
  -S SHELL           run the script with this, whatever its #! line says
  -r y               run again if its node is lost
  -p, -P, -A         priority, project, account
  -m bea, -M ADDRESS mail when it begins, ends or is aborted"""
_INTERACTIVE = f"[OPTIONS]\nOpen a shell in a new job.\n{_REQUESTS}"
USAGE = {
    "qsub": f"""[OPTIONS] [SCRIPT [ARGUMENTS]]
Submit a script, or standard input. Options also go in the script, after #$.
{_REQUESTS}
{_CHANGEABLE}
  -t 1-10[:STEP]     an array; each task finds its number in SGE_TASK_ID
  -b y               run a command in place of a script; -shell n: word for word
  -V, -v A=1,B       pass on all variables, or these
  -i FILE            standard input
  -h                 submit on hold
  -sync y            wait for the end, and exit with the job's status
  -now y             start at once or fail
  -notify            send SIGUSR2 a minute ahead of a kill
  -terse             print only the id
  -w v               check the job without submitting it
  -@ FILE, -clear    read options from a file; forget those read so far""",
    "qalter": f"""OPTIONS JOB...
Change jobs. {_JOBS}
{_REQUESTS}
{_CHANGEABLE}
  -h u, -h U         hold, release
  -w v               say why the job waits""",
    "qrsh": _INTERACTIVE,
    "qlogin": _INTERACTIVE,
    "qstat": """[OPTIONS]
List your jobs.
  -u USER,USER       theirs instead; '*' is everyone
  -s prshz           only pending, running, suspended, held or lately ended ones
  -q QUEUE           only in this queue
  -r                 with their requests
  -g d               a line for each task
  -j JOB             one job in full, with why it waits
  -f, -F             by queue and node; with resources
  -g c               totals for each queue
  -xml               any of these as XML""",
    "qacct": """[OPTIONS]
Show what ended jobs used: in total, or with -j one by one.
  -j [JOB]           an id, a name or a pattern; -t 1-5 picks tasks
  -o [USER]          only theirs; alone, totals for each user
  -q [QUEUE]         only in this queue; alone, totals for each queue
  -d DAYS            started in the last days
  -b, -e YYYYMMDDhhmm  started after, before""",
    "qdel": f"[-u USER] JOB... [-t 1-5]\nDelete jobs. {_JOBS}",
    "qhold": f"[-h u|o|s] [-u USER] JOB... [-t 1-5]\nHold jobs. {_JOBS}",
    "qresub": "JOB...\nSubmit a copy of each job, named by its id, without its dependencies.",
    "qrls": f"[-h u|o|s] [-u USER] JOB... [-t 1-5]\nRelease held jobs. {_JOBS}",
    "qmod": f"""ACTION JOB... | QUEUE[@NODE]...
{_JOBS}
  -cj                clear the error state (Eqw), so that the job runs again
  -sj, -usj          suspend, resume
  -rj                stop and run again
  -d, -e             stop or start a queue; with @NODE, drain or resume that node""",
    "qhost": "[-h NODE,NODE] [-q] [-j] [-u USER] [-xml]\nList the nodes, with queues or jobs.",
    "qconf": """QUERY
  -sql, -sq QUEUE         the queues, one queue
  -spl, -sp NAME          the parallel environments, one of them
  -sel, -se NODE          the nodes, one node
  -shgrpl, -shgrp @GROUP  the groups of nodes, one group
  -sc                     the resources for -l
  -sconf, -sh, -ss        the cluster's configuration and name""",
}
