"""Second-pass scoring of hypotheses."""
