"""Neural classifiers in this process: those of Hugging Face's libraries, and the user's own."""
