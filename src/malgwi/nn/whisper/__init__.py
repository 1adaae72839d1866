"""Whisper inference: checkpoints, the encoder, the decoder and its search."""
