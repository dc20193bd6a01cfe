"""Installs torch builds and judges repros on them. Never sees the database."""
