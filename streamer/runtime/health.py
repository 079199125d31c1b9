"""Collects the status of a daemon's parts."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from streamer.connectors.source import SourceStatus
from streamer.core.health import Health
from streamer.outputs.publisher import Publisher
from streamer.pipeline.pipeline import Pipeline


class StoreStatus(Protocol):
    failure_count: int

    @property
    def errors(self) -> Mapping[Any, str]:
        """The last error of each operation that is being retried."""


def collect_health(
    sources: Sequence[SourceStatus],
    store: StoreStatus,
    pipelines: Sequence[Pipeline],
    publisher: Publisher | None,
) -> Health:
    """Return the fields of `Health` that `sources`, `store`, `pipelines` and `publisher` give."""
    problems = [f"{s.name}: {s.error.rstrip('.')}." for s in sources if s.error]
    problems += sorted(set(store.errors.values()))
    notes = [f"{s.name}: {s.delivery_warning}." for s in sources if s.delivery_warning]
    notes += [publisher.error] if publisher and publisher.error else []
    usages = [pipeline.get_stream_usage() for pipeline in pipelines]
    return Health(
        problems=problems,
        notes=notes,
        sources={source.name: source.connected for source in sources},
        http_responses={s.name: dict(s.response_counts) for s in sources if s.response_counts},
        likely_losses=sum(source.losses.loss_count for source in sources),
        likely_lost_messages=sum(source.losses.lost_message_count for source in sources),
        store_ok=not store.errors,
        store_failures=store.failure_count,
        deferred_streams=sum(usage.deferred_count for usage in usages),
        evicted_streams=sum(usage.evicted_count for usage in usages),
        model_memory_bytes=sum(usage.memory_bytes for usage in usages),
        publish_up=publisher.connected if publisher else None,
        published=publisher.published_count if publisher else 0,
        publish_dropped=publisher.dropped_count if publisher else 0,
    )
