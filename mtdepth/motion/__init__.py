"""Depth from one moving camera, by classical geometry. Nothing here reads a file."""
