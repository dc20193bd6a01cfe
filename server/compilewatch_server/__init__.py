"""Decides what to run, stores the results and serves them."""
