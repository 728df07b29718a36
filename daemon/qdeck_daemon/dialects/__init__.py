"""Other batch systems' commands: their options in, their formats out."""
