"""The ZeroMQ source and sink."""
