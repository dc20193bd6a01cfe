"""Jobs that were handed to the broker."""
