"""Writes the dashboard as static files. Start reading at `site.py`."""
