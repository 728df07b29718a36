"""The same protocol, served from a Slurm cluster through its own commands."""
