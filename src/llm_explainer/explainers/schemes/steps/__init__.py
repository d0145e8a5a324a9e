"""The kinds of step that a scheme can use. Every module here is loaded, and its Steps become kinds."""
