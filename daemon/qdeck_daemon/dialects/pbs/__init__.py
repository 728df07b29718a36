"""Torque's flavour of the commands, with Maui's beside them."""
