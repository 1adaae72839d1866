"""The model, its file format and the pretrained models."""
