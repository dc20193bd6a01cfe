"""Suites: a library's own pytest tests, each tracked as a bug is."""
