"""Checks: scripts and patches that someone wants judged once."""
