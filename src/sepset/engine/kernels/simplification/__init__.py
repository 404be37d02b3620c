"""Kernels that simplify a maximisation. They are loaded only for an expensive MPE.

They use no transcendental function and reorder no sum, so both forms round identically.
"""
