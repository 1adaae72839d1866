"""Speaker adaptation of a trained model, and keyword enrollment from a few recordings."""
