"""The REST API and the pages. Both show what `queries` builds."""
