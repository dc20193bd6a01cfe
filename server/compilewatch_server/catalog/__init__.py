"""The bugs that are tracked: their folders, submissions, and the importer of reports."""
