"""What each command prints for `--help`."""

_IDS = "An ID is 12 for a job or a whole array, and 12[3] or 12-3 for one task."
_HOLD_OPTIONS = f"""
  -h u|o|s   your own hold (u, the default), or an administrator's (o or s)
  -t 1-5,9   only these tasks of an array

{_IDS}"""

USAGE = {
    "qsub": """\
usage: qsub [options] [SCRIPT | -- COMMAND...]

Queue a script, or commands from standard input, and print the job's id.
Options may also stand in the script, on #PBS lines above its first command.

  -l nodes=2:ppn=4      2 nodes with 4 cores each; or ncpus=4 on one node,
                        or procs=8 on any nodes; feature=NAME picks a kind
  -l mem=8gb            memory for the whole job; or pmem=2gb for each core
  -l walltime=1:30:00   time limit, hours:minutes:seconds; cput= limits CPU time
  -l gpus=1             GPUs on each node; -n takes whole nodes
  -l select=2:ncpus=4   PBS Pro's chunks, with mem=, mpiprocs=, ngpus= and more;
                        -l place=pack or scatter puts them together or apart
  -I                    a shell on the job's node, in this terminal
  -W block=true         wait for the end, and exit as the job did
  -N NAME               the job's name
  -q QUEUE              the queue
  -o PATH, -e PATH      file or folder for output and errors; -j oe joins them
  -d FOLDER             start there, not in the home folder
  -w FOLDER             set PBS_O_WORKDIR and the folder for output
  -F "A B"              arguments for the script
  -v A=1,B              pass variables; -V passes them all
  -S SHELL              the shell that reads the profile
  -t 1-100%5            an array of 100 tasks, at most 5 at once; also -J
  -W depend=afterok:ID  wait for a job; also after, afternotok and afterany
  -W umask=022          let others read the job's files
  -h                    submit it held, until qrls
  -a [[MM]DD]hhmm       do not start before this time
  -p -1024..1023        priority
  -r y|n                whether it may be run again
  -A ACCOUNT            the account, for the records; also -P
  -m abe, -M ADDRESS    when (abort, begin, end) and where to send mail
  -k oe                 keep the output in the home folder
  -C PREFIX             the directives' prefix; -C '' passes over them
  -z                    do not print the id

To see how a request is read without submitting it: qdeck check [options] SCRIPT""",
    "qstat": f"""\
usage: qstat [options] [ID | QUEUE]...

List jobs. States: Q queued, H held or waiting for another job, W waiting for
its start time, R running, S suspended, E being stopped, C ended.

  -f        everything about each job; -1 keeps long values on one line
  -a        a wider table, with cores, memory and time
  -u USER   only this user's jobs
  -r, -i    only running jobs; only those that have not started
  -c        leave out ended jobs
  -n, -s    add each job's nodes; add why it waits or ended
  -t        list the tasks of arrays
  -H        ended jobs, however old
  -x        XML; -F json gives PBS Pro's JSON, and then -x adds ended jobs
  -Q, -q    list queues instead: their jobs; their limits. -Qf is in full
  -B        the server; -Bf is in full

{_IDS}
For the whole story of one job: qdeck why ID""",
    "qdel": f"""\
usage: qdel [-t 1-5,9] [-m NOTE] ID... | all

Cancel jobs, or all of yours. A running job gets SIGTERM, then SIGKILL.

  -t 1-5,9   only these tasks of an array
  -m NOTE    say why; it is kept on the job

{_IDS}""",
    "qhold": f"""\
usage: qhold [-h u|o|s] [-t 1-5,9] ID... | all

Keep jobs from starting, until qrls. What is running goes on.
{_HOLD_OPTIONS}""",
    "qrls": f"""\
usage: qrls [-h u|o|s] [-t 1-5,9] ID... | all

Release held jobs.
{_HOLD_OPTIONS}""",
    "qalter": f"""\
usage: qalter OPTION... ID...

Change jobs, with qsub's options (see qsub --help), except -v -V -F -I -w -C -z.
An empty value takes a setting back: qalter -l mem= 12

  -t %3    let at most 3 tasks of an array run at once
  -h u|n   hold or release

{_IDS}""",
    "qmove": f"""\
usage: qmove QUEUE ID...

Move jobs that have not started to another queue.

{_IDS}""",
    "qsig": f"""\
usage: qsig [-s SIGNAL] ID...

Send a signal to every process of running jobs.

  -s USR1      a name or a number; the default is TERM
  -s suspend   stop the job where it is; its cores stay booked
  -s resume    let it go on

{_IDS}""",
    "qrerun": f"""\
usage: qrerun ID...

Stop running jobs and queue them again, under the same id.

{_IDS}""",
    "qrun": f"""\
usage: qrun ID...

For administrators: start jobs now, ahead of their turn.

{_IDS}""",
    "qselect": """\
usage: qselect [options]

Print the ids of the jobs and tasks that meet every condition given.

  -u ann,bob               of these users
  -s RQH                   in one of these states (see qstat --help)
  -N NAME, -q QUEUE        with this name; in this queue
  -A ACCOUNT, -r y|n       with this account; that may or may not be run again
  -h u|o|s|n               with these holds, or none
  -l walltime.gt.1:00:00   also mem, ncpus, nodect, gpus; eq ne ge gt le lt
  -p .gt.0, -a .lt.1830    by priority; by the time given to qsub -a

To cancel your waiting jobs: qselect -u $USER -s Q | xargs -r qdel""",
    "qdeck-job-status": """\
usage: qdeck-job-status ID

Print success or failed for a job that has ended, and otherwise running.
This is what Snakemake's --cluster-generic-status-cmd expects.""",
    "tracejob": f"""\
usage: tracejob ID...

Print all that has happened to a job, however long ago.

{_IDS}""",
    **{
        name: f"""\
usage: {name} [options] [NODE | :FEATURE]...

List nodes, or take them offline and back.

  -a             every node in full, which is the default
  -x, -F json    the same as XML; as PBS Pro's JSON
  -l [STATE]     a line for each that is down or offline, or is in STATE:
                 all, up, free, active, offline or down. -n adds its note
  -o [-N NOTE]   start no more jobs there; those that run go on
  -c             take jobs again
  -N NOTE        change an offline node's note"""
        for name in ("pbsnodes", "qnodes")
    },
    **{
        name: f"usage: {name} QUEUE... | @SERVER\n\nFor administrators: {effect}"
        for name, effect in {
            "qstop": "start no more jobs from these queues, until qstart.",
            "qstart": "start jobs from these queues again.",
            "qdisable": "take no more jobs into these queues, until qenable.",
            "qenable": "take jobs into these queues again.",
        }.items()
    },
    "showq": """\
usage: showq [-r] [-i] [-b] [-u USER]

List jobs as running (-r), in line (-i), and held or otherwise blocked (-b).""",
    "showbf": """\
usage: showbf [-r CORES] [-d WALLTIME]

Say how many cores a job could have now, and for how long. The options leave
out what is smaller or shorter.""",
    "checknode": """\
usage: checknode NODE...

Describe a node: its state, what it offers, what is booked, and its jobs.""",
    "checkjob": f"""\
usage: checkjob [-v] ID...

Describe a job, and say why it waits or ended. -v adds a verdict for each node.

{_IDS}""",
    "showstart": f"""\
usage: showstart ID...

Say when a job is expected to start, and what it waits for.

{_IDS}""",
}
