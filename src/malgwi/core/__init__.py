"""Errors, array types and utilities shared by all other packages."""
