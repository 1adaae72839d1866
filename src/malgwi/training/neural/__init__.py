"""The `neural` recipe. Only `module`, `trainer`, `encoding` and `hardware` import PyTorch at import time."""
