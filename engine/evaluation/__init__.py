"""Scores predictions against actual values. Imports no model."""
