"""The name and the partition that an imported stream must have for its records to reach it.

Both depend on the producers, so the latest records of the topics decide where they can.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Final, NamedTuple

from confluent_kafka import consistent, murmur2
from msgspec.structs import replace

from streamer.config.settings import Settings
from streamer.connectors.kafka.names import parse_topic
from streamer.connectors.kafka.reader import RecordRun
from streamer.core.errors import InputError
from streamer.streams.origin import Origin

PARTITIONERS: Final[dict[str, Callable[[bytes, int], int]]] = {
    "murmur2": murmur2,
    "crc32": consistent,
}
"""Those of the Java client and of librdkafka."""


class Placement(NamedTuple):
    origin: Origin
    partition: int


def place_streams(
    origins: Mapping[str, Origin],
    partition_counts: Mapping[str, int],
    sample: Sequence[RecordRun],
    settings: Settings,
    partitioner: str | None,
) -> dict[str, Placement]:
    """Return where each of `origins` belongs among the topics in `partition_counts`.

    `sample` has their latest records, and `settings` are the workers'. A key that is not in the
    sample goes by `partitioner`, or by the first one that fits the sample.
    """
    seen = {envelope.topic: run.partition[1] for run in sample for envelope in run.envelopes}
    candidates = {
        name: _list_candidates(origin, list(partition_counts)) for name, origin in origins.items()
    }
    hits = Counter(rule for own in candidates.values() for rule, t in own.items() if t in seen)

    def compute_partition(topic: str, name: str) -> int:
        kafka_topic, _, key = parse_topic(topic)
        return PARTITIONERS[name](key, partition_counts[kafka_topic]) if key else 0

    keyed = {topic: n for topic, n in seen.items() if not _is_synthetic(topic)}
    fitting = (p for p in PARTITIONERS if all(compute_partition(t, p) == keyed[t] for t in keyed))
    partitioner = partitioner or next(fitting, None)
    placements = {}
    for name, own in candidates.items():
        rule = max(own, key=lambda rule: (own[rule] in seen, hits[rule]))
        if not hits[rule] and rule[1] and len(partition_counts) > 1:
            raise InputError(
                f"No record shows which topic carries the stream {name!r}. Import it once its "
                "records are in Kafka."
            )
        if (partition := seen.get(topic := own[rule])) is None:
            if partitioner is None:
                raise InputError(
                    f"Cannot tell the partition of {topic!r}: it has no recent record, and the "
                    "others follow no known partitioner. Give --partitioner."
                )
            partition = compute_partition(topic, partitioner)
        origin = replace(origins[name], topic=topic)
        if rule[0] == "keyed" and settings.get_topic_options(topic).key != origin.key_field:
            origin = replace(origin, key_field=None, key=None)
        placements[name] = Placement(origin, partition)
    counts = Counter(placement.origin.stream_name for placement in placements.values())
    for name, count in counts.items():
        if count > 1:
            raise InputError(f"{count} streams would become {name!r}. Export only one of them.")
    return placements


def _list_candidates(origin: Origin, topics: Sequence[str]) -> dict[tuple[str, str], str]:
    """Return the topics that `origin` may have in Kafka, most likely first, each by its rule."""
    first_level, _, remainder = origin.topic.partition("/")
    candidates = {}
    if first_level in topics:
        if origin.key is not None and not remainder:
            candidates["keyed", ""] = f"{first_level}/{origin.key}"
        candidates["same", ""] = origin.topic
    bridged = {("bridged", topic): f"{topic}/{origin.topic}" for topic in topics}
    moved = {("moved", topic): f"{topic}/{remainder}".removesuffix("/") for topic in topics}
    return candidates | (moved | bridged if origin.source.startswith("kafka") else bridged | moved)


def _is_synthetic(topic: str) -> bool:
    """Return whether `topic` stands for no key, or for a binary one."""
    return "/" not in topic or topic.partition("/")[2].startswith(("partition-", "0x"))
