"""Turns the records of a script's passes into a verdict. No processes are started here."""
