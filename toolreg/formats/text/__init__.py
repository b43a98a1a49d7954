"""Calls that a model writes as plain text."""
