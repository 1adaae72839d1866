"""Train the confidence model on a recognizer's errors on held-out speech."""
