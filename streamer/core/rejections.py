"""Why input made no case: the reasons, their remedies, and a count of each."""

import math
from collections import Counter
from itertools import chain
from typing import Any, NamedTuple

import structlog

REMEDIES: dict[str, str] = {
    "unparsable": "Check what the publisher sends, and `format` in the config.",
    "unknown_alias": "Ask the Sparkplug node for a rebirth, and subscribe to all its topics.",
    "historical": "Nothing to do: the node marked the value as not current.",
    "truncated_capture": "`mosquitto_sub` cuts a payload at its first zero byte, so it cannot "
    "capture binary payloads. Give the broker's URL to `streamer run` or `streamer probe`.",
    "retained": "Nothing to do: a retained message is the broker's copy of an old reading.",
    "no_target": "Nothing to do for status topics and partial updates. Narrow `--topic` to leave "
    "them out.",
    "missing": "Nothing to do: the target was empty, null, NaN or a value named by `--missing`.",
    "not_a_number": "Check the sensor if a status word lasts. If the words are classes, name the "
    "field with `--target`; if a field taken for on/off holds numbers, give "
    "`--task regression`.",
    "out_of_range": "Check the publisher: the value was infinite, an overflow or beyond 1e100.",
    "bad_time": "Send every time as ISO 8601 or as an epoch.",
    "no_time": "`--every` needs times: name their field with `--time`.",
    "repeat": "Nothing to do for a resend. If no new reading comes, check the device's clock.",
    "late": "Send the records, or sort the file, in time order. If devices with their own clocks "
    "share a topic, give `--key`.",
    "overlap": "Nothing to do if a backfill and the feed cover the same period: each reading "
    "counts once. To train on an export that is older than a stream, first remove the stream with "
    "`streamer state reset`.",
    "no_stream_name": "Nothing to do if those rows belong to no stream: they have no value for a "
    "{FIELD} of `--stream` or `--rename`.",
    "too_far_ahead": "Send future inputs nearer to their time, in several parts.",
    "counter_reset": "Nothing to do if the device restarted. Otherwise the field is not a "
    "running total: leave it out of `--counter`.",
    "bad_prediction": "Send the prediction with its target, or join them with `--id`. It must be "
    "a number, a class, or an object of probabilities.",
    "no_id": "Put the field named by `--id` in every prediction and every target.",
    "no_prediction": "Send each prediction before its target, under the same id.",
    "prediction_after_target": "Send each prediction before its target, and do not reuse ids.",
    "duplicate_prediction": "Give each prediction its own id. The first one stands.",
    "prediction_expired": "Send the targets sooner, or raise `prediction_wait` or "
    "`waiting_predictions` under `[limits]`.",
    "payload_too_large": "Raise `payload_bytes` under `[limits]`, or send smaller batches.",
    "set_aside": "The message crashed the pipeline, which is a bug to report. "
    "`streamer state aside` has its payload.",
    "too_deep": "Raise `nesting` under `[limits]`.",
    "too_many_fields": "Name what matters with `--target` and `--inputs`, or raise `fields` "
    "under `[limits]`.",
    "too_many_streams": "Narrow `--topic`, or raise `streams` under `[limits]`. A `--key` must "
    "name a device, not a message.",
    "too_few_readings": "Nothing to do for topics that are used once or twice. Narrow `--topic` "
    "to leave them out.",
    "stream_too_large": "Name what matters with `--target` and `--inputs`, or raise "
    "`memory_bytes` under `[limits]`.",
    "disk_limit": "The streams have used up `disk_bytes`. Raise it under `[limits]`, or delete "
    "streams with `streamer state reset` and `streamer state aside --clear`.",
    "too_many_classes": "Choose a target with fewer distinct values, or give `--task regression`.",
    "name_too_long": "Shorten the topic, key or field name to 1,024 characters.",
}

CAUSE_REMEDIES: dict[str, str] = {
    # Of `unparsable`.
    "invalid_json": "The payload starts like JSON but is not valid JSON. Look for single quotes, "
    "names without quotes, decimal commas and missing commas in what the publisher sends.",
    "truncated_json": "The JSON ends before its closing bracket. Check that the publisher's "
    "buffer holds the whole message.",
    "invalid_line_protocol": "The text has `=`, but a line is neither `name=value` pairs nor "
    "InfluxDB line protocol. Look for spaces around `=` and for text without quotes.",
    "plain_text": "The text is not one number or one short word. For CSV lines, set "
    '`format = "csv"` and `columns` in the config.',
    "binary": 'The payload is not UTF-8 text. For MessagePack, set `format = "msgpack"` in the '
    "config. Leave out images and other binary topics with `ignore = true`.",
    "compressed": "The payload is compressed. Send it without compression.",
    "undeclared_sparkplug": 'This is a Sparkplug B topic: set `format = "sparkplug"` in the '
    "config.",
    "invalid_msgpack": 'The topic has `format = "msgpack"`, but the payload is not MessagePack. '
    "Set `format` only for the topics that use it.",
    "invalid_sparkplug": 'The topic has `format = "sparkplug"`, but the payload is not Sparkplug '
    "B. Set `format` only for the topics that use it.",
    "wrong_column_count": "A CSV line does not have one cell for each name in `columns`. Check "
    "that list and the delimiter.",
    # Of `no_target`.
    "target_absent": "No field has the name given by `--target`. Check its spelling, or narrow "
    "`--topic`. Status topics and partial updates cause this in normal use.",
    "no_reading": "No field holds a number or an on/off state, which is normal for a status "
    "topic. Text such as `1,200`, whose decimal mark is ambiguous, is not a number. To predict "
    "words, a clock, a sequence number or a long array, name the field with `--target`.",
    "no_record": "Nothing to do: the message held no value, like an empty list or a command.",
    # Of `not_a_number`.
    "named_target": "Check the sensor if a status word lasts. If the words are classes, give "
    "`--task classification`; if a field taken for on/off holds numbers, give `--task regression`.",
}
"""More specific remedies, for the reasons that have several causes."""

MAX_RECENT_PER_REASON = 200
MAX_NAME_SHOWN = 200
MAX_LOGGED_PER_REASON = 20
"""Distinct rejections of one reason that are logged. Later ones are logged as the total doubles."""


class RejectionKey(NamedTuple):
    topic: str
    field: str | None
    reason: str
    cause: str | None = None
    """A key of `CAUSE_REMEDIES`."""
    stream: str | None = None
    """None if the message was rejected before it had a stream."""


class RejectedInputError(Exception):
    """A message or record cannot be used. It never carries the payload's text."""

    def __init__(self, reason: str, field: str | None = None) -> None:
        self.reason = reason
        self.field = field


def get_remedy(reason: str, cause: str | None = None) -> str:
    """Return the advice for a rejection with `reason` and `cause`."""
    return CAUSE_REMEDIES.get(cause or "") or REMEDIES.get(reason, "")


def truncate_name(name: str | None) -> str | None:
    """Return the stream or field `name` as a recent rejection holds it."""
    return name and name[:MAX_NAME_SHOWN]


class _Occurrences(NamedTuple):
    sequence_number: int
    total: int
    time: float | None


class Rejections:
    def __init__(self, counts: dict[str, int], recent: list[dict[str, Any]]) -> None:
        """Continue from `counts` by reason, and from `recent`, a result of `get_recent`."""
        self.counts = counts
        # By reason, so that a frequent one cannot evict the topics of a rare one. Oldest first.
        self._recent: dict[str, dict[RejectionKey, _Occurrences]] = {}
        self._sequence_number = 0
        for entry in reversed(recent):
            key = RejectionKey._make(map(entry.get, RejectionKey._fields))
            self._remember_rejection(key, entry["count"], entry.get("time"))
        self._logged_counts: Counter[str] = Counter()
        self._logged_remedies: set[str] = set()
        self.fields_without_target: tuple[str, ...] = ()
        """The names in a recent record that had no target, to help with a mistyped one."""

    def add_rejections(self, keys: list[RejectionKey], times: list[float]) -> None:
        """Count one rejection for each of `keys`, with the result of adding them one at a time.

        `times` has the Unix time of each, or NaN.
        """
        key_counts = Counter(keys)
        reason_counts = Counter(key.reason for key in key_counts)
        if any(
            len(self._recent.get(reason, ())) + count > MAX_RECENT_PER_REASON
            for reason, count in reason_counts.items()
        ):  # Evictions depend on the order.
            for key, time in zip(keys, times, strict=True):
                self._add_rejection(key, 1, time)
            return
        for reason in reason_counts:
            self.counts.setdefault(reason, 0)
        last_times = dict(zip(keys, times, strict=True))
        for key in reversed(dict.fromkeys(reversed(keys))):
            self._add_rejection(key, key_counts[key], last_times[key])

    def _add_rejection(self, key: RejectionKey, count: int, time: float) -> None:
        topic, field, reason, cause, stream = key
        previous_total = self.counts.get(reason, 0)
        total = self.counts[reason] = previous_total + count
        topic, field = topic[:MAX_NAME_SHOWN], truncate_name(field)
        key = RejectionKey(topic, field, reason, cause, truncate_name(stream))
        is_new = self._remember_rejection(key, count, None if math.isnan(time) else time)
        is_new = is_new and self._logged_counts[reason] < MAX_LOGGED_PER_REASON
        if is_new or (total >= 16 and total.bit_length() > previous_total.bit_length()):
            self._logged_counts[reason] += 1
            origin = {"topic": topic} | ({"field": field} if field else {})
            remedy = get_remedy(reason, cause)
            advice = {} if remedy in self._logged_remedies else {"remedy": remedy}
            self._logged_remedies.add(remedy)
            structlog.get_logger().warning(
                "rejected", reason=reason, **origin, total=total, **advice
            )

    def _remember_rejection(self, key: RejectionKey, count: int, time: float | None) -> bool:
        """Return whether `key` is new among the recent ones."""
        recent = self._recent.setdefault(key.reason, {})
        previous = recent.pop(key, None)
        self._sequence_number += 1
        total = count + (previous.total if previous else 0)
        recent[key] = _Occurrences(self._sequence_number, total, time)
        if len(recent) > MAX_RECENT_PER_REASON:
            del recent[next(iter(recent))]
        return previous is None

    def get_recent(self) -> list[dict[str, Any]]:
        """Return the latest distinct rejections, newest first, each with its `count` and `time`."""
        entries = chain.from_iterable(recent.items() for recent in self._recent.values())
        return [
            key._asdict() | {"count": occurrences.total, "time": occurrences.time}
            for key, occurrences in sorted(entries, key=lambda entry: -entry[1].sequence_number)
        ]


def merge_locations(recent: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Return `recent`, a result of `get_recent`, summed over each topic's streams, without times.

    An entry has a `cause` only if one is known.
    """
    counts: Counter[tuple[str, str | None, str, str | None]] = Counter()
    for entry in recent:
        counts[entry["topic"], entry["field"], entry["reason"], entry["cause"]] += entry["count"]
    return [
        {"topic": topic, "field": field, "reason": reason, "count": count}
        | ({"cause": cause} if cause else {})
        for (topic, field, reason, cause), count in counts.items()
    ]


class RejectionGroup(NamedTuple):
    reason: str
    cause: str | None
    total: int
    locations: list[dict[str, Any]]


def group_rejections(counts: dict[str, int], recent: list[dict[str, Any]]) -> list[RejectionGroup]:
    """Group the entries of `recent` by reason and cause, in the order of their first entries.

    What `counts` has for a reason beyond its entries is added to that reason's largest group.
    """
    locations: dict[tuple[str, str | None], list[dict[str, Any]]] = {}
    for entry in recent:
        locations.setdefault((entry["reason"], entry.get("cause")), []).append(entry)
    totals = {key: sum(entry["count"] for entry in entries) for key, entries in locations.items()}
    for reason, count in counts.items():
        own = {key: total for key, total in totals.items() if key[0] == reason}
        largest = max(own, key=own.__getitem__, default=(reason, None))
        totals[largest] = own.get(largest, 0) + max(count - sum(own.values()), 0)
    return [RejectionGroup(*key, total, locations.get(key, [])) for key, total in totals.items()]
