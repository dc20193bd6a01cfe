"""Reads and writes what several packages share: runs, logs, the queue, workers and tokens."""
