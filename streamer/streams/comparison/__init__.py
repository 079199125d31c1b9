"""The challengers and slices of a stream: their state, and the columns that they read."""
