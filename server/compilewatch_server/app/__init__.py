"""Start-up and the long-running loops. Nothing else in the server imports this."""
