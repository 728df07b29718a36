"""Puts the core's decisions and the agents' reports into plain words."""
