"""Leaf types and functions, which import no other part of `streamer`."""
