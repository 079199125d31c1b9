"""The check for the optional extra. Unlike the rest of this package, it imports no client."""

from importlib.util import find_spec

from streamer.core.errors import InputError


def require_kafka_extra() -> None:
    """Raise InputError unless confluent-kafka is installed."""
    if find_spec("confluent_kafka") is None:
        raise InputError(
            'A Kafka URL needs the extra [kafka]: pip install "prequential-streamer[kafka]".'
        )
