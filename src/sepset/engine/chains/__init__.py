"""Inference on whole sequences whose slices share one transition operator."""
