"""Variants: whether the neighbours of a fixed bug's repro are fixed too."""
