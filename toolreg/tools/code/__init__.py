"""The tools that run a model's Python code."""
