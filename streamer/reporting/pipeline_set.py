"""The pipelines of one process, read as one: a daemon's only one, or a Kafka worker's several."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import fields, replace
from itertools import chain
from typing import Any, Final

from streamer.config.settings import Settings
from streamer.pipeline.events import Event
from streamer.pipeline.pipeline import Pipeline
from streamer.reporting.evicted import merge_columns, split_columns
from streamer.reporting.snapshot import ModelsSnapshot, Snapshot, take_snapshot

_MAX_DUPLICATES_SHOWN: Final = 3


class PipelineSet:
    def __init__(self, pipeline: Pipeline | None = None) -> None:
        """Hold only `pipeline`. Without one, hold whatever is in `partitions` at each read."""
        self.partitions: dict[int, Pipeline] = {}
        self._default = pipeline or Pipeline(Settings())

    def replace_pipeline(self, pipeline: Pipeline) -> None:
        """Hold `pipeline` in place of the one given to the constructor."""
        self._default = pipeline

    def list_pipelines(self) -> list[Pipeline]:
        """Return the pipelines, of which there is at least one."""
        return list(self.partitions.values()) or [self._default]

    def find_pipeline(self, stream: str) -> Pipeline:
        """Return the pipeline that has the active stream `stream`, or else any other."""
        *others, last = self.list_pipelines()
        return next((pipeline for pipeline in others if pipeline.find_model_group(stream)), last)

    def list_events(self) -> list[Event]:
        """Return the latest events, oldest first."""
        return _merge_events([list(pipeline.events) for pipeline in self.list_pipelines()])

    def take_snapshot(self, **options: Any) -> Snapshot:
        """Return one snapshot of all pipelines. `options` are those of `take_snapshot`."""
        if not self.partitions:
            return take_snapshot(self._default, **options)
        parts = {n: take_snapshot(self.partitions[n], **options) for n in sorted(self.partitions)}
        return replace(_merge_snapshots(list(parts.values())), partitions=parts)


def _merge_snapshots(parts: Sequence[Snapshot]) -> Snapshot:
    merged = {
        field.name: _merge_values([getattr(part, field.name) for part in parts])
        for field in fields(Snapshot)
    }
    merged["events"] = _merge_events([part.events for part in parts])
    counts = Counter(chain.from_iterable(set(part.models.streams) for part in parts))
    if duplicates := sorted(name for name, count in counts.items() if count > 1):
        merged["notices"].append(
            f"The records of {', '.join(duplicates[:_MAX_DUPLICATES_SHOWN])} are in several "
            "partitions, each of which trains its own model. Give all producers one partitioner."
        )
    merged["notices"] = list(dict.fromkeys(merged["notices"]))
    return Snapshot(**merged)


def _merge_values(values: Sequence[Any]) -> Any:
    """Combine one field of several snapshots: counts add up, and other collections are joined."""
    first = values[0]
    if isinstance(first, ModelsSnapshot):
        tables = [split_columns(models, [len(models.streams)])[0] for models in values[1:]]
        return merge_columns(first, tables, sort_field="streams") if tables else first
    if isinstance(first, list):
        return list(chain.from_iterable(values))
    if isinstance(first, dict):
        merged: dict[Any, Any] = {}
        for key, value in chain.from_iterable(table.items() for table in values):
            is_added = key in merged and isinstance(value, int)
            merged[key] = merged[key] + value if is_added else value
        return merged
    return first


def _merge_events(event_lists: Sequence[list[Event]]) -> list[Event]:
    if len(event_lists) == 1:
        return event_lists[0]
    return sorted(chain.from_iterable(event_lists), key=lambda event: event.time or -math.inf)
