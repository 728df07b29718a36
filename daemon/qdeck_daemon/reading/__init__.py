"""Turns the settings people typed into one checked request."""
