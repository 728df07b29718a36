"""An ordinary user, beside other people's jobs."""

from tests.support.cluster import wait_until
from tests.support.users import Login, unix_user


def test_no_root_is_needed_and_others_jobs_are_only_seen(slurm):
    theirs = slurm.sbatch("--hold", "-J", "theirs", script="echo a secret")
    with unix_user("ann") as ann:
        slurm.ok("sacctmgr", "-i", "add", "user", ann.name, "account=root")
        env = {"SLURM_CONF": slurm.env["SLURM_CONF"], "QDECK_SLURM_REFRESH": "0.3"}
        # A default that the user keeps for their own squeue must not narrow what qdeck sees.
        shell = Login(ann, env | {"SQUEUE_USERS": ann.name}, slurm.entering)
        wait_until(lambda: not shell.run("sbatch", "--test-only", "--wrap=:").returncode)
        assert "Slurm cluster hpc" in shell.ok("qdeck", "up", "--slurm")
        try:
            job = shell.ok(
                "qsub", "-h", "-o", "out", "-l", "walltime=9:00", stdin="srun id -un\n"
            ).strip()
            shell.ok("qalter", "-N", "b", "-q", "medium", "-l", "nodes=2:ppn=2,mem=1gb", job)
            shell.ok("qrls", job)
            shell.ok("qdeck", "wait", job)
            assert (ann.home / "out").read_text() == f"{ann.name}\n" * 4
            assert "theirs" in shell.ok("qstat")
            assert "secret" not in shell.ok("qdeck", "show", theirs)
            for command in "qdel", "qrls":
                assert "Slurm did not" in shell.refused(command, theirs)
            assert slurm.field(theirs, "Reason").startswith("JobHeld")
        finally:
            shell.ok("qdeck", "down")
