"""The Kafka worker, `streamer state` for its group, and the bridge."""
