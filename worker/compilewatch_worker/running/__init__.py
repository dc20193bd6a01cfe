"""Runs a job: its attempts, their passes, and the warm process that forks them."""
