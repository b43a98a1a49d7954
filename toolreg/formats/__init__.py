"""How each model provider spells tool definitions, calls and results."""
