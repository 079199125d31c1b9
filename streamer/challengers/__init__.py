"""Python challengers, each in a process of its own, and the adapter for PyTorch."""
