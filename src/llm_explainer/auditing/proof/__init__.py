"""What is measured on documents that no proposer saw."""
