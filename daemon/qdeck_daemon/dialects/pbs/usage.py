"""What each command prints for `--help`."""

_IDS = "An ID is 12 for a job or a whole array, and 12[3] or 12-3 for one task."
_HOLD_OPTIONS = f"""
  -h u|o|s   your own hold (u, the default), or an administrator's (o or s)
  -t 1-5,9   only these tasks of an array

{_IDS}"""

USAGE = {
    "qsub": """\
usage: qsub [options] [SCRIPT]

Queue a script, or commands from standard input, and print the job's id.
Options may also stand in the script, on #PBS lines above its first command.

  -l nodes=2:ppn=4      2 nodes with 4 cores each; or ncpus=4 on one node,
                        or procs=8 on any nodes; feature=NAME picks a kind
  -l mem=8gb            memory for the whole job; or pmem=2gb for each core
  -l walltime=1:30:00   time limit, hours:minutes:seconds; cput= limits CPU time
  -N NAME               the job's name
  -q QUEUE              the queue
  -o PATH, -e PATH      file or folder for output and errors; -j oe joins them
  -d FOLDER             start there, not in the home folder
  -w FOLDER             set PBS_O_WORKDIR and the folder for output
  -F "A B"              arguments for the script
  -v A=1,B              pass variables; -V passes them all
  -S SHELL              the shell that reads the profile
  -t 1-100%5            an array of 100 tasks, at most 5 at once
  -W depend=afterok:ID  wait for a job; also after, afternotok and afterany
  -W umask=022          let others read the job's files
  -h                    submit it held, until qrls
  -a [[MM]DD]hhmm       do not start before this time
  -p -1024..1023        priority
  -r y|n                whether it may be run again
  -A ACCOUNT            the account, for the records
  -m abe, -M ADDRESS    when and where to send mail; recorded on the job
  -k oe                 keep the output in the home folder
  -C PREFIX             the directives' prefix; -C '' passes over them
  -z                    do not print the id

To see how a request is read without submitting it: qdeck check [options] SCRIPT""",
    "qstat": f"""\
usage: qstat [options] [ID | QUEUE]...

List jobs. States: Q queued, H held or waiting for another job, W waiting for
its start time, R running, E being stopped, C ended.

  -f        everything about each job; -1 keeps long values on one line
  -a        a wider table, with cores, memory and time
  -u USER   only this user's jobs
  -r, -i    only running jobs; only those that have not started
  -c        leave out ended jobs
  -n, -s    add each job's nodes; add why it waits or ended
  -t        list the tasks of arrays
  -Q        list queues instead; with -f, in full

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

Change jobs, with qsub's options (see qsub --help), except -v -V -F -w -C -z.
An empty value takes a setting back: qalter -l mem= 12

  -t %3    let at most 3 tasks of an array run at once
  -h u|n   hold or release

{_IDS}""",
    "checkjob": f"""\
usage: checkjob [-v] ID...

Describe a job, and say why it waits or ended. -v adds a verdict for each node.

{_IDS}""",
    "showstart": f"""\
usage: showstart ID...

Say when a job is expected to start, and what it waits for.

{_IDS}""",
}
