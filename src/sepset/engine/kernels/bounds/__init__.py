"""Kernels of weighted mini-bucket elimination. `records.py` has the data layout."""
