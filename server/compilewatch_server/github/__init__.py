"""The client for GitHub's REST API."""
