"""The conversation in which an LLM probes a classifier."""
