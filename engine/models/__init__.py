"""The built-in models, behind one dispatch."""
