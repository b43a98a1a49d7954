"""OpenAPI 3.0 and 3.1: a REST tool for each operation."""
