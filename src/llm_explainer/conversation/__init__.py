"""A conversation with an LLM over a set of tools. It knows nothing of texts or classifiers."""
