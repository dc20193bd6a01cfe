"""Derives a repro's neighbours and has them judged, to find out whether a fix is complete."""
