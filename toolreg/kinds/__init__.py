"""Ways to make one tool."""
