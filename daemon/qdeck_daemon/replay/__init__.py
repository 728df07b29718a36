"""Workload logs, run through the scheduler that runs live."""
