"""The server's side of many workers: who plans, and which jobs are out."""
