"""The nodes: how they are packed, how hot they run, and whether a job fits on them."""
