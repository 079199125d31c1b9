"""The leaves of a decoded document, by path."""

from datetime import datetime
from typing import Any, Final

from streamer.config.limits import Limits
from streamer.core.records import BARE_NAMES, MAX_NAME_LENGTH
from streamer.core.rejections import RejectedInputError

SCALAR_TYPES: Final = frozenset({int, float, str, bool, type(None), datetime})


def is_object_list(value: Any) -> bool:
    """Return whether `value` is a non-empty list of objects."""
    return type(value) is list and bool(value) and all(type(item) is dict for item in value)


def flatten_document(document: Any, limits: Limits) -> dict[str, Any]:
    """Return each leaf of `document` under its path: keys and indices, joined by dots."""
    fields: dict[str, Any] = {}
    if type(document) not in (dict, list):
        document = dict.fromkeys(BARE_NAMES, document)
    _collect_leaves(document, "", fields, limits.nesting, limits.fields)
    return fields


def _collect_leaves(
    branch: Any, prefix: str, fields: dict[str, Any], max_depth: int, max_fields: int
) -> None:
    if max_depth < 1:
        raise RejectedInputError("too_deep")
    if len(prefix) > MAX_NAME_LENGTH:
        raise RejectedInputError("name_too_long")
    if len(fields) > max_fields or len(branch) > max_fields:
        raise RejectedInputError("too_many_fields")
    for key, value in branch.items() if type(branch) is dict else enumerate(branch):
        kind = type(value)
        if kind in SCALAR_TYPES:
            fields[f"{prefix}{key}"] = value
        elif kind is dict or kind is list:
            _collect_leaves(value, f"{prefix}{key}.", fields, max_depth - 1, max_fields)
