"""Noise, reverberation, speed and level perturbation, for training, adaptation and benchmarks."""
