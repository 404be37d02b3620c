"""Reduces an MPE problem before elimination or search, which often solves it outright."""
