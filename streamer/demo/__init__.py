"""A simulated plant for `streamer demo`, sent to the daemon as an ordinary feed."""
