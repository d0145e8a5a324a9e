"""The kinds of classifier that can be explained."""
