"""Edits that a person could have written: making them, screening them, and what they show."""

VERSION = 1  # raise it whenever the same replacements could give other edits, outcomes or sentences
