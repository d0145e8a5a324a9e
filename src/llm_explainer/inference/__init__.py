"""Running torch models in this process, for classifiers and the embedded LLM alike."""
