"""The data that the API and the pages show, read from the database. No route lives here."""
