"""Sentences about joins, future inputs and backfills: where values come from, and why none do."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator

from streamer.streams.join_rules import matches_stream
from streamer.streams.join_table import MAX_SERIES
from streamer.streams.model_group import ModelGroup
from streamer.streams.stream import Stream
from streamer.streams.stream_joiner import StreamJoiner


def build_join_notices(joiner: StreamJoiner, groups: Collection[ModelGroup]) -> Iterator[str]:
    """Yield the notices about the joins and the backfills of the streams in `groups`."""
    yield from filter(None, map(_describe_unmatched_backfill, groups))
    streams_by_options: dict[int, list[Stream]] = defaultdict(list)
    for group in groups if joiner.joining_options else ():
        if group.targets:
            streams_by_options[id(group.stream.options)].append(group.stream)
    for streams in streams_by_options.values():
        yield from _describe_filters(joiner, streams)
        yield from _describe_future_inputs(joiner, streams)
    if joiner.refused_name:
        yield (
            f"--join selects more than {MAX_SERIES} fields, so {joiner.refused_name} and others "
            "are left out. Narrow its filter."
        )
    for series in joiner.table.series.values():
        if series.record["was_read"] and not series.record["was_found"]:
            yield (
                f"The joined input {series.input_name} has always been absent: its values were "
                "stamped later than the cases, or were stale. Compare the clocks and time zones "
                "of the two streams, or give --join-max-age."
            )


def _describe_unmatched_backfill(group: ModelGroup) -> str | None:
    state = group.stream.state
    if len(group.targets) < 2 or state.record["arrivals_covered_until"] == -math.inf:
        return None
    fields = {name: state.get_field(name) for name in group.targets}
    live = [name for name, field in fields.items() if not math.isnan(field["seen_receive_time"])]
    exported = [name for name in fields if name not in live]
    if not (live and exported):
        return None
    if min(fields[n]["first_row"] for n in live) < max(fields[n]["present_row"] for n in exported):
        return None
    return (
        f"{group.stream.name} was trained on the field {exported[0]!r} of an export, but its "
        f"messages have {live[0]!r}. Reset the stream, and replay the export with "
        f"--rename '{exported[0]}={live[0]}'."
    )


def _describe_filters(joiner: StreamJoiner, streams: list[Stream]) -> Iterator[str]:
    origins = {series.stream_key: series.origin for series in joiner.table.series.values()}
    for pattern in streams[0].options.join:
        keys = {key for key, origin in origins.items() if matches_stream(pattern, origin)}
        if not keys:
            yield (
                f"--join {pattern!r} matches no stream that has sent a number or an on/off value. "
                "Check its spelling, and that the topic is subscribed to and not ignored."
            )
        elif len(streams) == 1 and keys == {streams[0].key}:
            yield f"--join {pattern!r} matches only {streams[0].name} itself, so it adds no input."


def _describe_future_inputs(joiner: StreamJoiner, streams: list[Stream]) -> Iterator[str]:
    names = streams[0].options.future_inputs
    trained = [stream for stream in streams if stream.state.record["has_read_later_rows"]]
    if names and trained:
        others = f" and {len(trained) - 1:,} more" if len(trained) > 1 else ""
        yield (
            f"The future inputs {', '.join(names)} of {trained[0].name}{others} were taken from "
            "later rows of a table. Those errors hold only if such values are known in advance: "
            "a measured value is more exact than a forecast of it."
        )
    for name in names:
        suppliers = joiner.find_suppliers(streams[0], name)
        columns = (column for stream in streams for column in stream.schema.joined_inputs)
        if not any(column.startswith(f"{name}[+") for column in columns):
            yield (
                f"--future-inputs names {name!r}, which no joined stream has sent as a number or "
                "an on/off value. Send it in records stamped ahead, on a topic that --join selects."
            )
        elif len({series.stream_key for series in suppliers}) > 1:
            yield (
                f"Several streams supply the future input {name!r}, so the value stamped nearest "
                f"to the predicted time is used. To choose one, write {suppliers[0].input_name!r}."
            )
