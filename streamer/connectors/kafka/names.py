"""Between Streamer's topics and Kafka's: `plant/kiln/1` is the key `kiln/1` in `plant`."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Final

from streamer.core.errors import InputError
from streamer.core.topics import SPARKPLUG_PREFIX, TOPIC_CACHE_SIZE

BACKLOG_HEADER: Final = ("streamer-backlog", b"1")
"""The bridge read the message after an outage, so the record's timestamp is not its arrival."""
_VALID_NAME = re.compile(r"(?!\.\.?\Z)[a-zA-Z0-9._-]{1,249}")
_MAX_GROUP_LENGTH: Final = 200


def check_topic_name(topic: str) -> None:
    """Raise InputError unless Kafka allows a topic named `topic`."""
    if not _VALID_NAME.fullmatch(topic):
        raise InputError(
            f"{topic!r} is not a Kafka topic, which has only letters, digits and . _ - "
            "and no wildcard."
        )


def check_topic_names(topics: Sequence[str]) -> None:
    """Raise InputError unless `topics`, the values of --topic, name Kafka topics."""
    if not topics:
        raise InputError("A Kafka source needs --topic, with the name of a Kafka topic.")
    for topic in topics:
        check_topic_name(topic)


def get_checkpoint_topic(group: str) -> str:
    """Return the topic with the checkpoints of `group`. Raises InputError if it cannot have one."""
    if not _VALID_NAME.fullmatch(group) or len(group) > _MAX_GROUP_LENGTH:
        raise InputError(f"--group needs up to {_MAX_GROUP_LENGTH} letters, digits and . _ -")
    return f"{group}-checkpoints"


def format_topic(kafka_topic: str, partition: int, key: bytes | None) -> str:
    """Return Streamer's topic for the records with `key` in `partition` of `kafka_topic`.

    Producers spread records without a key over the partitions, where they form separate streams.

    >>> format_topic("plant", 2, b"kiln"), format_topic("t", 0, None), format_topic("t", 2, None)
    ('plant/kiln', 't', 't/partition-2')
    """
    if not key:
        return f"{kafka_topic}/partition-{partition}" if partition else kafka_topic
    try:
        text = key.decode()
    except UnicodeDecodeError:
        text = "\0"
    return f"{kafka_topic}/{text if text.isprintable() else f'0x{key.hex()}'}"


@lru_cache(TOPIC_CACHE_SIZE)
def parse_topic(topic: str) -> tuple[str, bytes | None, bytes | None]:
    """Return the Kafka topic and the record key for `topic`, and the bytes that choose a partition.

    All messages of a Sparkplug node share a partition, since its births define their aliases.

    >>> parse_topic("t/spBv1.0/site/DDATA/node/pump")
    ('t', b'spBv1.0/site/DDATA/node/pump', b'site/node')
    """
    kafka_topic, _, key = topic.partition("/")
    check_topic_name(kafka_topic)
    partition_key = key
    if (start := topic.find(SPARKPLUG_PREFIX)) >= 0:
        partition_key = "/".join(topic[start:].split("/")[1:4:2])
    return kafka_topic, key.encode() or None, partition_key.encode() or None
