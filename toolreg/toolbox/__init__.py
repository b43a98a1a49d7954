"""One agent's tools."""
