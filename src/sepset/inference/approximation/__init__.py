"""Approximate inference within a timeout, for cases that are too large for an exact answer."""
