"""Consumers of result batches: the predictions file, the publisher and callbacks."""
