"""The `streamer` command: one module for each subcommand."""
