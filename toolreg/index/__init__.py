"""The one search index: terms, BM25, embeddings and rank fusion, on SQLite."""
