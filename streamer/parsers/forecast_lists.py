"""Finds the points of a forecast within a larger document, as weather services write them."""

from collections.abc import Collection, Iterator
from typing import Any

import msgspec

from streamer.config.limits import Limits
from streamer.config.stream import StreamOptions
from streamer.core.rejections import RejectedInputError
from streamer.parsers.flattening import flatten_document, is_object_list
from streamer.parsers.list_items import find_time_field

type Fields = dict[str, Any]


def unpack_forecast(
    payload: bytes, names: Collection[str], options: StreamOptions, limits: Limits
) -> bytes:
    """Return the timed values of the future inputs `names` in `payload` as a JSON array of records.

    Return `payload` itself unless it is a JSON object with such a list, or with parallel arrays.
    """
    try:
        document = msgspec.json.decode(payload, type=dict[str, Any])
        shared = {name: document[name] for name in (options.key,) if name in document}
        for items in _find_lists(document, names):
            flattened = (flatten_document(item, limits) for item in items)
            points = [_build_point(fields, names, options.time) for fields in flattened]
            if records := [shared | point for point in points if point]:
                if not document.keys().isdisjoint(options.target):
                    own = {k: v for k, v in document.items() if type(v) not in (list, dict)}
                    records.append(own)
                return msgspec.json.encode(records)
    except msgspec.DecodeError, ValueError, RecursionError, RejectedInputError:
        pass  # Its parser reports it.
    return payload


def _find_lists(branch: Fields, names: Collection[str]) -> Iterator[list[Fields]]:
    arrays = {key: value for key, value in branch.items() if type(value) is list}
    for length in dict.fromkeys(len(array) for key, array in arrays.items() if key in names):
        columns = {key: array for key, array in arrays.items() if len(array) == length}
        yield [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    for value in branch.values():
        if type(value) is dict:
            yield from _find_lists(value, names)
        elif type(value) is list and is_object_list(value):
            yield value


def _build_point(fields: Fields, names: Collection[str], time_option: str | None) -> Fields:
    time_field = time_option if time_option in fields else find_time_field(fields)
    values = {name: value for name, value in fields.items() if name in names}
    return {time_option or "time": fields[time_field], **values} if time_field and values else {}
