"""Measuring whether stereo pairs are sound."""
