"""Explains a failure: reduces its script, and finds the part of the compiler that is to blame."""
