"""The HTTP source: a server that takes messages by `POST /TOPIC`."""
