"""Runs batches of rows through models. Start reading at `step`."""
