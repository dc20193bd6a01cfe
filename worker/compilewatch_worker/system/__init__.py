"""This machine: its compiler and GPU, its disk, its processes and the sandbox's limits."""
