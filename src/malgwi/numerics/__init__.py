"""Numba decorators, SIMD types, packed matrix products and ragged arrays."""
