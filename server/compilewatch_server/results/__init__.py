"""Turns stored runs into statuses, changes and events."""
