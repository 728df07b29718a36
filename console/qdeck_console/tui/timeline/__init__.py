"""The timeline: nodes against time."""
