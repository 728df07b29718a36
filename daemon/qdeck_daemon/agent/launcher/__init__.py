"""The parent of a node's jobs. It alone knows their state, and outlives agent and server.

It forks for each job of another user, at a cost that grows with all it has loaded. So it does
without asyncio, logging, random and threading.
"""
