"""Explainers that need no LLM."""
