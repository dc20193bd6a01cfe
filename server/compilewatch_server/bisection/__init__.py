"""Narrows a change to adjacent builds, and then to a commit."""
