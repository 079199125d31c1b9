"""One snapshot of a pipeline, and pure renderers of it."""
