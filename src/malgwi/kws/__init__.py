"""Keyword spotting: search against filler models, logistic scoring of candidates, and non-maximum suppression."""
