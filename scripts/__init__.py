"""Build and maintenance commands. Run them from the repository root: `python -m scripts.NAME`."""
