"""Looking after an installation: metrics, backups and retention."""
