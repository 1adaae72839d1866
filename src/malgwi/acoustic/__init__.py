"""Emission models with their statistics and updates, and state tying."""
