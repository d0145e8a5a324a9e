"""The providers of chat models: a remote server, or a model in this process."""
