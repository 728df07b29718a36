"""Sockets, permissions, subscriptions and the store around the core."""
