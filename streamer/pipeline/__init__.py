"""Envelopes or table rows in, result batches out. Opens no file or socket."""
