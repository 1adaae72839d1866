"""N-gram language models: estimation, the ARPA format and conversion to a word graph."""
