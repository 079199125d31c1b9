"""`streamer probe`: infers a config from a short sample of a feed."""
