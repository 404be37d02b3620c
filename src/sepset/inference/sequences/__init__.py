"""Queries on long sequences of a dynamic network, without unrolling it."""
