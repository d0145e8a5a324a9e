"""Statements about a text that have been tested on the classifier."""

VERSION = 2  # raise it whenever the same scores or quotations could give other findings
CALLS = 50  # the most that they take, beside those for an LLM's hypotheses
