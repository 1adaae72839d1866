"""The EM loop, and the steps on shards from which recipes are made."""
