import pytest


@pytest.mark.parametrize(
    ("start", "words"),
    [
        ("#!bin/bash -l", "Corrected:  #!/bin/bash -l"),
        ("#!python3", "Corrected:  #!/usr/bin/env python3"),
        ("!#/bin/bash\n#PBS -N a", "Corrected:  #!/bin/bash"),
        ("#PBS -N a\n\n#!/usr/bin/env python3", "Script line 3: A #! line works only"),
    ],
)
def test_a_line_that_cannot_work_is_refused(qsub, start, words):
    assert words in qsub.refusal(script=f"{start}\ntrue\n")


@pytest.mark.parametrize(
    ("start", "words"),
    [
        ("#!/bin/bsah", "Did you mean /bin/bash?"),
        ("#/bin/bash", "Did you mean #!/bin/bash?"),
        ("#PBS -N a\n#!/bin/bash", "Move it to the top"),
    ],
)
def test_a_line_that_may_not_work_gets_a_note(qsub, start, words):
    assert words in qsub.notes(script=f"{start}\ntrue\n")


@pytest.mark.parametrize("start", ["#! /bin/sh", "# about", "#!/etc/passwd", "date\n#!/bin/perl"])
def test_other_starts_pass_without_a_word(qsub, start):
    assert qsub.notes(script=f"{start}\ntrue\n") == ""
