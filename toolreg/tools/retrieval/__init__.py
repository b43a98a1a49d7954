"""Finding the passages that answer a query: in files, in given text, or in a knowledge base."""
