"""The state directory: a journal of envelopes, and checkpoints of opaque blobs that trim it."""
