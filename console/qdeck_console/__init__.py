"""What people run: the console, the `qdeck` command and the q-commands."""
