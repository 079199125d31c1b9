"""Infer a FileFormat from a file's content. No other part of `streamer.files` infers anything."""
