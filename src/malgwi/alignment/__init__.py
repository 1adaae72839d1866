"""Forced alignment of known texts."""
