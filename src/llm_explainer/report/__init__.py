"""Pictures of finished explanations, for terminals and notebooks."""
