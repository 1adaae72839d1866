"""Beam search, forward-backward and lattices."""
