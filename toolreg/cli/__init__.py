"""The `toolreg` command."""
