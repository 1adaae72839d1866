"""The recognizer, its streams and its results."""
