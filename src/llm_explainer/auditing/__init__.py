"""What a classifier relies on across a corpus: rules are proposed on some documents, and proved on others."""
