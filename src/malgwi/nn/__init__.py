"""Neural network inference, without PyTorch."""
