"""Reads names and sentence triggers from a running Home Assistant."""
