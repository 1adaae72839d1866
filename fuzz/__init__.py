"""Fuzz tests for the parsers of untrusted input. See `python -m fuzz --help`."""
