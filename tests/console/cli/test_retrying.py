def test_a_retry_runs_the_edited_script_unless_told_otherwise(cluster):
    script = cluster.work / "b.sh"
    script.write_bytes(b"#PBS -l walltime=1:00\r\nehco hi\r\n")
    job = cluster.ok("qsub", "-N", "mine", "b.sh").strip()
    cluster.wait_for(job)
    assert cluster.run("qdeck", "retry", job).stderr == ""
    script.write_text("#PBS -l walltime=2:00\necho hi\n")
    done = cluster.run("qdeck", "retry", job)
    assert "b.sh has been edited" in done.stderr
    again = cluster.wait_for(done.stdout.strip())
    assert (again["exit_status"], again["Job_Name"]) == ("0", "mine")
    assert again["Resource_List.walltime"] == "00:02:00"
    stored = cluster.ok("qdeck", "retry", job, "--as-submitted").strip()
    assert cluster.wait_for(stored)["exit_status"] == "127"


def test_another_tools_word_leads_to_ours(cluster):
    assert "Did you mean: qdeck cancel 1" in cluster.run("qdeck", "kill", "1").stderr
