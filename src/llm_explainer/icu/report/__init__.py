"""The tables and figures of Feng et al."""
