"""Turning data into HTML, charts and badges."""
