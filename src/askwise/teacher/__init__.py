"""Calling a teacher: the one runner that streams and campaigns share."""
