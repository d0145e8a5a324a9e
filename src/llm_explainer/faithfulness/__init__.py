"""How well an explanation predicts the classifier's behaviour."""
