"""Explaining many documents."""
