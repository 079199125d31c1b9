"""Reads the latest records of some topics, without joining a consumer group."""

import time
from collections.abc import Sequence
from contextlib import closing
from typing import Final

from streamer.config.limits import Limits
from streamer.config.source import SourceOptions
from streamer.connectors.kafka.clients import TIMEOUT_SECONDS, BrokerError, ClientFactory
from streamer.connectors.kafka.cluster import Cluster
from streamer.connectors.kafka.names import check_topic_names
from streamer.connectors.kafka.reader import PartitionReader, RecordRun
from streamer.core.addresses import parse_address
from streamer.core.envelope import Envelope

_RECORDS_PER_PARTITION: Final = 1000


def collect_latest_records(options: SourceOptions, limits: Limits) -> list[Envelope]:
    """Return the latest records of the source `options`, within `limits`."""
    check_topic_names(options.topic)
    cluster = Cluster(ClientFactory(parse_address(options.url), options))
    try:
        cluster.fetch_id()
        runs = sample_records(cluster, options.topic, options.label, limits)
    except BrokerError as error:
        raise BrokerError(f"Cannot listen to {options.label}: {error}.") from None
    return [envelope for run in runs for envelope in run.envelopes]


def sample_records(
    cluster: Cluster, topics: Sequence[str], source: str, limits: Limits
) -> list[RecordRun]:
    """Return the latest records of each partition of `topics`.

    Their envelopes name `source`, and `limits` bound their size. Raises BrokerError.
    """
    layouts = cluster.fetch_layouts(topics)
    names = [(topic, n) for topic in topics for n in range(layouts[topic].partition_count)]
    starts, ends = cluster.fetch_offsets(names, earliest=True), cluster.fetch_offsets(names)
    offsets = {
        n: max(starts[n], ends[n] - _RECORDS_PER_PARTITION) for n in names if starts[n] < ends[n]
    }
    sample: list[RecordRun] = []
    deadline = time.monotonic() + 3 * TIMEOUT_SECONDS
    with closing(PartitionReader(cluster.clients, source, limits)) as reader:
        while offsets and sum(run.size for run in sample) < limits.queue_bytes:
            reader.assign_partitions(offsets)
            runs, errors = reader.read_runs(0.1)
            if errors or time.monotonic() > deadline:
                raise BrokerError(min(errors.values(), default="reading the records timed out"))
            sample += runs
            finished = {run.partition for run in runs if run.next_offset >= ends[run.partition]}
            for name in finished | reader.out_of_range:
                offsets.pop(name, None)
    return sample
