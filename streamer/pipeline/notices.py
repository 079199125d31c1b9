"""Sentences that explain why a feed gives no cases, or no verdict."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import lru_cache
from typing import NamedTuple

from streamer.config.stream import BUILT_IN_MODELS
from streamer.core.field_names import has_field
from streamer.core.rejections import REMEDIES, Rejections, get_remedy, merge_locations
from streamer.core.suggestions import find_similar_names, suggest_names
from streamer.core.timestamps import TIME_NAMES, parse_duration
from streamer.streams.deferred_streams import MIN_RECORDS
from streamer.streams.model_group import ModelGroup
from streamer.streams.stream import Stream

MAX_NOTICES = 20
_MIN_ROWS_FOR_INTERVAL = 20
_MAX_INTERVAL_RATIO = 1.5
_DEFERRAL = f"A stream gets its models once it has sent {MIN_RECORDS} records."


class StreamUsage(NamedTuple):
    deferred_count: int = 0
    """New streams that have not sent enough records for a model."""
    evicted_count: int = 0
    """Active streams that are in the store."""
    memory_bytes: int = 0
    is_disk_full: bool = False


def build_notices(
    groups: Collection[ModelGroup], message_count: int, rejections: Rejections, usage: StreamUsage
) -> list[str]:
    """Return the notices for the streams in `groups`, after `message_count` messages."""
    notices = []
    if usage.is_disk_full:
        notices.append(f"New streams are refused. {REMEDIES['disk_limit']}")
    if message_count and not (usage.evicted_count or any(group.targets for group in groups)):
        received = f"{message_count:,} message{'s' * (message_count > 1)}"
        reason = _DEFERRAL if usage.deferred_count else _explain_no_cases(groups, rejections)
        notices.append(f"No case yet from {received}. {reason}")
    elif rejections.counts.get("truncated_capture"):
        notices.append(f"Some payloads are truncated. {REMEDIES['truncated_capture']}")
    notices += _describe_failed_challengers(groups)
    notices += _describe_short_durations(groups)
    for group in groups:
        if len(notices) >= MAX_NOTICES:
            break
        if group.targets:
            candidates = (
                group.withheld_reason,
                _describe_unused_time(group.stream),
                _describe_duration_without_times(group.stream),
                _describe_mistyped_name(group.stream),
                _describe_missing_inputs(group),
            )
            notices += filter(None, candidates)
    return notices + list(_describe_unused_options(groups))[:MAX_NOTICES]


def _describe_duration_without_times(stream: Stream) -> str | None:
    durations = [horizon for horizon in stream.options.horizons if isinstance(horizon, str)]
    # On a live feed, only the messages of a broker's backlog have no time.
    times = stream.state.record["last_row_time"], stream.last_arrival
    if not durations or any(map(math.isfinite, times)):
        return None
    return (
        f"{stream.name} has no times, so it gets no forecast at the horizon {durations[0]}. "
        "Name the time field with --time, or give --horizon in cases."
    )


def _describe_short_durations(groups: Collection[ModelGroup]) -> Iterator[str]:
    streams = (group.stream for group in groups if group.targets)
    if found := [(stream, name) for stream in streams if (name := _find_short_duration(stream))]:
        (stream, name), others = found[0], f" and {len(found) - 1:,} more" * (len(found) > 1)
        yield (
            f"The readings of {stream.name}{others} are often further apart than the horizon "
            f"{name}. Such a forecast is scored against the reading that it was made from, which "
            "lowers every error. To forecast the next reading, give --horizon in cases."
        )


def _find_short_duration(stream: Stream) -> str | None:
    """Return the shortest duration of `stream` if many of its forecasts precede the next row."""
    name = next((h for h in stream.options.horizons if isinstance(h, str)), None)
    if name is None or (record := stream.state.record)["row_count"] < _MIN_ROWS_FOR_INTERVAL:
        return None
    duration, span = parse_duration(name), float(record["last_row_time"] - record["first_row_time"])
    ratio = span / (record["row_count"] - 1) / duration
    return name if ratio > _MAX_INTERVAL_RATIO else None


def _describe_failed_challengers(groups: Collection[ModelGroup]) -> Iterator[str]:
    """Report each Python challenger that has failed and has no scored case, on any stream."""
    boards = (b for group in groups if group.comparisons for b in group.comparisons.list_boards())
    failures = {
        challenger.name: challenger.status.last_failure
        for board in boards
        for challenger, record in zip(
            reversed(board.python_challengers), board.challengers[::-1], strict=False
        )
        if challenger.status.last_failure and not record["scores"]["count"]
    }
    for name, message in sorted(failures.items()):
        yield f"The challenger {name} has made no usable prediction: {message}."


def _describe_unused_options(groups: Collection[ModelGroup]) -> Iterator[str]:
    """Report the named fields that none of the streams under the same options has had."""
    streams_by_options: dict[int, list[Stream]] = defaultdict(list)
    for group in groups:
        if group.targets:
            streams_by_options[id(group.stream.options)].append(group.stream)
    for streams in streams_by_options.values():
        options = streams[0].options
        # Until its next record, a restored stream knows only its numeric fields.
        if options.model not in BUILT_IN_MODELS or not any(s.recent_fields for s in streams):
            continue
        similar_pair = _find_mistyped_name(streams[0])
        named = options.get_named_fields()
        for option in ("target", "inputs", "counter", "key", "prediction", "slice"):
            absent = [
                name
                for name in named[option]
                if not (similar_pair and name == similar_pair[0])
                and not any(_has_had_field(stream, name) for stream in streams)
            ]
            if absent:
                others = f" and {len(streams) - 1:,} more" if len(streams) > 1 else ""
                yield (
                    f"--{option} names {', '.join(map(repr, absent))}, which "
                    f"{streams[0].name}{others} never sent."
                )
        used = (*options.target, *(options.inputs or ()))
        unused = [name for name in options.counter if name not in used]
        if unused and options.target and options.inputs is not None:
            yield f"--counter {unused[0]} has no effect: it is neither a target nor an input."


def _has_had_field(stream: Stream, name: str) -> bool:
    is_known = name in stream.schema.fields or name == stream.origin.key_field
    is_known |= any(name in (n, n.rpartition(":")[2]) for n in stream.schema.joined_inputs)
    return is_known or has_field(stream.recent_fields, name)


def _explain_no_cases(groups: Collection[ModelGroup], rejections: Rejections) -> str:
    for stream in (group.stream for group in groups):
        if stream.pending_predictions:
            return f"Predictions on {stream.name} wait for targets with the same id."
        if stream.options.every:
            return f"The first span of {stream.name} is still open."
        if stream.deferred_records or stream.has_counter_total:
            return f"{stream.name} needs more readings before its first case."
    if not (recent := merge_locations(rejections.get_recent())):
        return (
            "Their topics are ignored in the config, or have only --future-inputs, "
            "which are never targets."
        )
    main = max(recent, key=lambda entry: (entry["reason"] != "retained", entry["count"]))
    field = f", field {main['field']}" if main["field"] else ""
    reason = main["reason"]
    remedy = get_remedy(reason, main.get("cause"))
    if reason == "no_target" and main["field"] and rejections.fields_without_target:
        remedy = suggest_names(main["field"], rejections.fields_without_target)
    return f"The main reason is {reason} (topic {main['topic']}{field}). {remedy}"


def _describe_unused_time(stream: Stream) -> str | None:
    options = stream.options
    if options.id or stream.state.has_own_times:
        return None
    if options.time is not None:
        return f"{stream.name} has no field {options.time}, so its cases have no time of their own."
    for name in stream.recent_fields:
        if name.lower() in TIME_NAMES and name not in stream.schema.fields:
            return (
                f"The field {name} of {stream.name} is not used as its time: "
                "it is neither ISO 8601 nor an epoch."
            )
    return None


def _describe_mistyped_name(stream: Stream) -> str | None:
    """One config may serve many kinds of device, so only a very similar name is reported."""
    pair = _find_mistyped_name(stream)
    return f"{stream.name} has no field {pair[0]!r}. Did you mean {pair[1]!r}?" if pair else None


def _find_mistyped_name(stream: Stream) -> tuple[str, str] | None:
    options = stream.options
    named = (*options.target, *(options.inputs or ()), *options.counter, options.key, options.id)
    return _find_similar_pair(named, stream.recent_fields) if any(named) else None


@lru_cache(maxsize=1024)
def _find_similar_pair(
    named: tuple[str | None, ...], fields: tuple[str, ...]
) -> tuple[str, str] | None:
    others = [field for field in fields if field not in named]
    pairs = (
        (name, similar)
        for name in named
        if name and name not in fields
        for similar in find_similar_names(name, others, cutoff=0.85)
        if abs(len(similar) - len(name)) <= 1
    )
    return next(pairs, None)


def _describe_missing_inputs(group: ModelGroup) -> str | None:
    if not group.missing_inputs:
        return None
    return (
        f"The model {group.stream.options.model} reads {', '.join(group.missing_inputs)}, "
        f"which {group.stream.name} has not sent. It predicts without."
    )
