"""The catalogue of definitions, and the decorators that fill it."""
