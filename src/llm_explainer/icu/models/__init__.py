"""The attention model and its baselines."""
