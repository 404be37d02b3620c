"""Anytime approximation: bounds and estimates that improve until a deadline."""
