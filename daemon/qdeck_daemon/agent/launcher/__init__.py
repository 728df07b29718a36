"""The parent of a node's jobs. It alone knows their state, and outlives agent and server."""
