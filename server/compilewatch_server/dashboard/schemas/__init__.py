"""The shapes of the REST API. Pages render the same objects."""
