"""Schemas, and the reading, checking and repair of arguments against them."""
