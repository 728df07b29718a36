"""The parent of a node's jobs. It alone knows their state, and outlives agent and server.

It forks for hooks and to read a failed job's errors, at a cost that grows with all it has loaded.
So it does without asyncio, logging, random and threading.
"""
