"""The methods of explanation. Each is an Explainer."""
