"""Settings, from flags, `STREAMER_*` variables and a TOML file."""
