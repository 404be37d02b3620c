"""Kernels for sparse linear Gaussian systems."""
