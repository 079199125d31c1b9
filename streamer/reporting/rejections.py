"""The rejections that the overview and the page of one stream show."""

from typing import Any, Final

from streamer.core.rejections import get_remedy, group_rejections, truncate_name
from streamer.streams.stream import Stream

_LABELS: Final = {
    "invalid_json": "Invalid JSON",
    "truncated_json": "Truncated JSON",
    "plain_text": "Text in no known format",
    "binary": "Binary payload",
    "compressed": "Compressed payload",
    "undeclared_sparkplug": "Sparkplug B payload",
    "invalid_line_protocol": "Invalid line protocol",
    "invalid_msgpack": "Invalid MessagePack",
    "invalid_sparkplug": "Invalid Sparkplug B",
    "wrong_column_count": "Wrong number of columns",
    "target_absent": "Target not found",
    "no_reading": "No reading",
    "no_record": "No record",
}
"""By cause. Any other label is the reason in words."""


def render_rejections(counts: dict[str, int], recent: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Return the rejections by reason and cause, the latest first, from `counts` and `recent`."""
    return [
        {
            "reason": reason,
            "label": _LABELS.get(cause or "") or reason.replace("_", " ").capitalize(),
            "count": total,
            "remedy": get_remedy(reason, cause),
            "locations": locations,
            "unlisted_count": total - sum(location["count"] for location in locations),
        }
        for reason, cause, total, locations in group_rejections(counts, recent)
    ]


def render_stream_rejections(
    recent: list[dict[str, Any]], stream: Stream, target: str | None
) -> list[dict[str, Any]]:
    """Return those of `recent` that concern `stream`, less those of targets other than `target`."""
    names = (truncate_name(stream.origin.stream_name), None)
    topic, schema = truncate_name(stream.origin.topic), stream.schema
    targets = {name for name, field in schema.fields.items() if field.is_reading}
    targets = {*filter(schema.is_target, targets), *stream.options.target}
    other_targets = set() if target is None else set(map(truncate_name, targets - {target}))
    own = [
        entry
        for entry in recent
        if entry["topic"] == topic and entry["stream"] in names
        if entry["field"] not in other_targets or entry["reason"] == "no_target"
    ]
    return render_rejections({}, own)
