"""Confidence estimation for hypotheses, and the accept, confirm or reject decision."""
