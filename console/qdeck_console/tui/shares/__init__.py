"""Shares, usage and limits."""
