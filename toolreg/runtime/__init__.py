"""The one pipeline, with its policy, executors and observers."""
