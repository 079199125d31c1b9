"""`streamer audit`: a file in; a model card and a saved model out. The numbers are the engine's."""
