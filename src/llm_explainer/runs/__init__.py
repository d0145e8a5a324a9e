"""Many documents: reading them, working through them, and keeping the results."""
