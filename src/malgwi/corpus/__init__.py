"""Loading of recordings and transcripts from the supported corpus layouts."""
