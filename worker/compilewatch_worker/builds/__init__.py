"""Installs torch builds, each in a venv of its own, inside a disk budget."""
