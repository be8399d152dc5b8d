"""Cameras, masks and projections, in NumPy."""
