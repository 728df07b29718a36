"""Reaching into a running job: remote commands, shells and interactive jobs."""
