"""Checks that run beside a live model. None of them changes its predictions."""
