"""Explanations: each failing bug's smallest repro, its culprit and a workaround."""
