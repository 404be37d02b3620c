"""Kernels for Markov chains: one step for each slice of a sequence."""
