"""Adds two squares in a workflow run by the Nipype plugin named on the command line."""

import os
import sys

from nipype import Function, Node, Workflow


def square(number):
    return number * number


def add(left, right, path):
    with open(path, "w") as file:
        print(left + right, file=file)


if __name__ == "__main__":
    workflow = Workflow("squares", base_dir=os.getcwd())
    workflow.config["execution"] |= {"poll_sleep_duration": 0.2, "job_finished_timeout": 5}
    total = Node(Function(function=add), "total")
    total.inputs.path = os.path.abspath("total.txt")
    for side, number in {"left": 3, "right": 4}.items():
        node = Node(Function(function=square), side)
        node.inputs.number = number
        workflow.connect(node, "out", total, side)
    workflow.run(sys.argv[1])
