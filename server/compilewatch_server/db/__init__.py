"""The database connection and its tables."""
