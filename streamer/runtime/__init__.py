"""The long-running process: its tasks, from the sources through the journal to the pipeline."""
