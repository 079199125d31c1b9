"""Records become cases: which stream, which fields, in what order, for which models."""
