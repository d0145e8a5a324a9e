"""Hugging Face sequence classifiers in this process."""
