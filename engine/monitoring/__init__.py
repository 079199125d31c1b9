"""Detectors that monitor one field, with or without labels."""
