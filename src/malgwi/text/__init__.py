"""Text normalization and grapheme-to-phoneme conversion."""
