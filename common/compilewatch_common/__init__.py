"""What server and worker share: bugs, jobs, results, signatures and settings."""
