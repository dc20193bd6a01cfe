"""Subscriptions, the outbox, and the ways of delivering from it."""
