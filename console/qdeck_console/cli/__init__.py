"""The `qdeck` command."""
