"""Streamed replies, put back together."""
