"""Schemes: conversations, written as data, in which an LLM probes a classifier."""
