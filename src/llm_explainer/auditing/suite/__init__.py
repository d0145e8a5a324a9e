"""Made-up reviews, and classifiers with one planted rule each, on which an audit's schemes are compared."""

VERSION = 1  # raise it whenever a case's texts or classifier change
