"""Streamer in your own Python program. Import these names from `streamer`."""
