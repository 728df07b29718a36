"""Commands run inside a running job, over a tunnel to one of its nodes."""

# A job with this script runs nothing until its owner attaches a terminal; the shell on that
# terminal then stands for the script.
INTERACTIVE_SCRIPT = b"#!/bin/sh\n# An interactive job: its owner's shell runs instead of this.\n"
