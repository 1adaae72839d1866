"""The EM loop and the recipes built on it."""
