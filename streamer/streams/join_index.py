"""`--id`: which streams wait for which ids, and which ids have had their label."""

from collections import OrderedDict
from collections.abc import Container, Iterator
from itertools import count

import msgspec

type JoinKey = tuple[str, str]
"""A target's name and an id."""


class PendingPrediction(msgspec.Struct, frozen=True, array_like=True, forbid_unknown_fields=True):
    stream_key: str
    key_value: str | None
    """The stream's value of `--key`."""
    issue_time: float


class JoinIndex:
    """Both tables are in order of age, and neither holds more than `max_count` entries."""

    def __init__(self, max_count: int, timeout_seconds: float) -> None:
        self._max_count = max_count
        self._timeout_seconds = timeout_seconds
        self._pending: OrderedDict[tuple[JoinKey, str], PendingPrediction] = OrderedDict()
        """By key and stream."""
        self._waiting_streams: dict[JoinKey, dict[str | None, dict[str, int]]] = {}
        """By key, value of `--key` and stream, the sequence number of the prediction."""
        self._sequence_numbers = count()
        self._labeled: OrderedDict[tuple[JoinKey, str], float] = OrderedDict()
        self.is_changed = False

    @property
    def is_over_limit(self) -> bool:
        """Whether more than `max_count` predictions wait."""
        return len(self._pending) > self._max_count

    def add_prediction(self, key: JoinKey, prediction: PendingPrediction) -> None:
        """Make `prediction` wait for the label with `key`. It replaces its stream's earlier one."""
        if earlier := self._pending.get((key, prediction.stream_key)):
            self.remove_prediction(key, earlier)
        self._pending[key, prediction.stream_key] = prediction
        streams = self._waiting_streams.setdefault(key, {}).setdefault(prediction.key_value, {})
        streams[prediction.stream_key] = next(self._sequence_numbers)
        self.is_changed = True

    def find_predictions(
        self, key: JoinKey, stream_key: str, key_value: str | None
    ) -> list[PendingPrediction]:
        """Return what a label resolves: its own stream's prediction, else all of `key_value`."""
        if own := self._pending.get((key, stream_key)):
            return [own]
        groups = self._waiting_streams.get(key, {})
        numbers: dict[str, int] = {}
        for value in groups if key_value is None else (None, key_value):
            numbers |= groups.get(value, {})
        return [self._pending[key, name] for name in sorted(numbers, key=numbers.__getitem__)]

    def remove_prediction(self, key: JoinKey, prediction: PendingPrediction) -> None:
        """Stop `prediction` from waiting for the label with `key`."""
        groups, value = self._waiting_streams[key], prediction.key_value
        del self._pending[key, prediction.stream_key], groups[value][prediction.stream_key]
        if not groups[value]:
            del groups[value]
        if not groups:
            del self._waiting_streams[key]
        self.is_changed = True

    def mark_labeled(self, key: JoinKey, scope: str, now: float) -> None:
        """Record a label for `scope`: a stream's key, a value of `--key`, or empty for all."""
        self._labeled.pop((key, scope), None)
        self._labeled[key, scope] = now
        if len(self._labeled) > self._max_count:
            self._labeled.popitem(last=False)
        self.is_changed = True

    def is_labeled(self, key: JoinKey, stream_key: str, key_value: str | None) -> bool:
        """Return whether the label with `key` has already come for this stream."""
        entries = (key, stream_key), (key, key_value or ""), (key, "")
        return not self._labeled.keys().isdisjoint(entries)

    def pop_expired(self, now: float | None = None) -> Iterator[tuple[JoinKey, PendingPrediction]]:
        """Remove the oldest predictions while there are too many, or they are overdue at `now`."""

        def is_overdue(since: float) -> bool:
            return now is not None and not now - since < self._timeout_seconds

        while self._labeled and is_overdue(next(iter(self._labeled.values()))):
            self._labeled.popitem(last=False)
            self.is_changed = True
        while self._pending:
            (key, _), oldest = next(iter(self._pending.items()))
            if not (self.is_over_limit or is_overdue(oldest.issue_time)):
                return
            self.remove_prediction(key, oldest)
            yield key, oldest

    def remove_streams(self, stream_keys: Container[str]) -> None:
        """Forget the predictions and the labels of the streams `stream_keys`."""
        for (key, stream_key), prediction in list(self._pending.items()):
            if stream_key in stream_keys:
                self.remove_prediction(key, prediction)
        labeled = {
            entry: time for entry, time in self._labeled.items() if entry[1] not in stream_keys
        }
        # A label for all streams is kept while a remaining stream uses its target.
        targets = {key[0] for key, scope in (*self._pending, *labeled) if scope}
        self._labeled = OrderedDict(item for item in labeled.items() if item[0][0][0] in targets)
        self.is_changed = True

    def dump_state(self) -> bytes:
        """Serialize both tables."""
        self.is_changed = False
        pending = [(key, (prediction,)) for (key, _), prediction in self._pending.items()]
        return msgspec.msgpack.encode([pending, [*self._labeled.items()]])

    def load_state(self, data: bytes) -> None:
        """Fill the empty tables from `data`, a result of `dump_state`."""
        tables = tuple[
            list[tuple[JoinKey, list[PendingPrediction]]], list[tuple[tuple[JoinKey, str], float]]
        ]
        pending, labeled = msgspec.msgpack.decode(data, type=tables)
        for key, predictions in pending:
            for prediction in predictions:
                self.add_prediction(key, prediction)
        self._labeled, self.is_changed = OrderedDict(labeled), False
