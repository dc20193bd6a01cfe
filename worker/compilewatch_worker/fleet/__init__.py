"""A remote worker: it takes jobs from the broker and posts results to the server."""
