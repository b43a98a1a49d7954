"""Reading documents: one module for each format, and the tools that offer them."""
