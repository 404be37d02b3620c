"""Exact inference on conditional linear Gaussian variables."""
