"""The input features of the confidence model."""
