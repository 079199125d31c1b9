"""The rejections of one batch, which are counted together in the order of their records."""

import math
from collections.abc import Sequence

import numpy as np

from streamer.core.records import BARE_NAMES, Names
from streamer.core.rejections import RejectionKey, Rejections
from streamer.pipeline.routing import Route
from streamer.streams.origin import Origin
from streamer.streams.record_cursor import RecordCursor
from streamer.streams.record_loop import REASONS

_NAMED_TARGET_CAUSES = {"no_target": "target_absent", "not_a_number": "named_target"}
"""By reason, the cause if `--target` is given."""


class RejectionBatch:
    def __init__(self, totals: Rejections) -> None:
        self.position = 0.0
        """The index of the record that is being processed, by which rejections are ordered."""
        self.time = math.nan
        """When that record was received."""
        self._totals = totals
        self._positions: list[float] = []
        self._times: list[float] = []
        self._keys: list[RejectionKey] = []

    def add_rejection(self, reason: str, origin: Origin, field: str | None, count: int = 1) -> None:
        """Record `count` rejections of the stream from `origin`, at `position` and `time`."""
        cause = _NAMED_TARGET_CAUSES.get(reason)  # Only `--id` gives those reasons here.
        self.add_key(RejectionKey(origin.topic, field, reason, cause, origin.stream_name), count)

    def add_key(self, key: RejectionKey, count: int) -> None:
        """Record `count` rejections under `key`, at `position` and `time`."""
        self._positions += [self.position] * count
        self._times += [self.time] * count
        self._keys += [key] * count

    def collect_from_cursor(
        self, cursor: RecordCursor, routes: Sequence[Route], is_nested: bool
    ) -> None:
        """Record what the compiled loop has rejected: at `position`, if the batch `is_nested`."""
        found = cursor.arrays["rejections"][: cursor.record["rejection_count"]]
        if not len(found):
            return
        headers = cursor.batch.headers[found["record_index"]]
        columns = headers["route_index"], headers["shape"], found["reason"], found["cell"]
        codes = list(zip(*(column.tolist() for column in columns), strict=True))
        keys = {
            code: self._build_key(routes[code[0]], cursor.batch.shapes[code[1]], *code[2:])
            for code in reversed(dict.fromkeys(reversed(codes)))
        }
        self._keys += map(keys.__getitem__, codes)
        self._times += found["time"].tolist()
        self._positions += (
            [self.position] * len(codes) if is_nested else found["record_index"].tolist()
        )

    def _build_key(self, route: Route, names: Names, reason_index: int, cell: int) -> RejectionKey:
        origin, options, _ = route
        reason, field, cause = REASONS[reason_index], names[cell] if cell >= 0 else None, None
        if reason == "bad_prediction":
            field = options.prediction
        elif reason == "no_target":
            field = next(iter(options.target), None)
            cause = "no_reading"
            if names != BARE_NAMES:
                self._totals.fields_without_target = names
        if options.target:
            cause = _NAMED_TARGET_CAUSES.get(reason)
        return RejectionKey(origin.topic, field, reason, cause, origin.stream_name)

    def flush_counts(self) -> None:
        """Add the recorded rejections to the totals."""
        if self._keys:
            order = np.argsort(self._positions, kind="stable").tolist()
            self._totals.add_rejections(
                list(map(self._keys.__getitem__, order)), list(map(self._times.__getitem__, order))
            )
            self._positions, self._times, self._keys = [], [], []
