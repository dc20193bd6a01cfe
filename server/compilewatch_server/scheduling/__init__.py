"""Finds builds, decides what to run next, and cuts that into jobs."""
