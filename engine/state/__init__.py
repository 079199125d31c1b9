"""The schema, memory layout and serialized form of a model's state."""
