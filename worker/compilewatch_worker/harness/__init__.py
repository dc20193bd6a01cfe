"""Runs inside a build's own interpreter and records what a script does. It judges nothing.

This folder must work on Python 3.8 and torch 2.0 onwards, with only torch and numpy installed.
"""
