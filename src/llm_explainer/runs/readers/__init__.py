"""Users' files as rows of named cells."""
