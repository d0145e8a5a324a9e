"""A prompt to an LLM as a classifier."""
