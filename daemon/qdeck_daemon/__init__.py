"""The scheduler, its server and its node agents."""
