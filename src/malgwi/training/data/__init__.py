"""Training data: loading recordings into shards, screening, shard files and checkpoints."""
