"""Splits a document at its lists of timed or named items. Each inherits the fields around it."""

import re
from collections.abc import Iterator
from typing import Any, Final

from streamer.config.limits import Limits
from streamer.config.stream import StreamOptions
from streamer.core.records import Record, build_record
from streamer.core.rejections import RejectedInputError
from streamer.core.timestamps import TIME_NAMES, parse_time
from streamer.core.values import parse_value
from streamer.parsers.flattening import SCALAR_TYPES, flatten_document, is_object_list
from streamer.parsers.list_items import (
    find_series_labels,
    find_time_field,
    has_series_key,
    has_time_key,
    is_export_row,
    is_named_value,
    remove_protocol_fields,
)

type Fields = dict[str, Any]
type Branch = dict[Any, Any]

_CONTAINER_KEY: Final = re.compile(
    r"_?(?:batch|buffer|data|history|log|payload|series|telemetry|entries|body|d|list"
    r"|(?:data_?point|point|event|item|measurement|message|metric|observation|reading|record"
    r"|result|row|sample|sensor|device|tag|value|channel|variable)s?)",
    re.IGNORECASE,
)
"""Any other key of a list names its series, as a device's name does for ThingsBoard."""
_ANNOTATION_KEY: Final = re.compile(
    r"rx.*|.*gateways?|gws|hotspots|duplicates|.*forecasts?|hourly|daily|alarms|alerts|errors",
    re.IGNORECASE,
)
"""These lists describe one reading. Split, they would count it once for each item."""


def may_hold_records(document: Any) -> bool:
    """Return whether any document with the keys and nesting of `document` could be split."""
    if type(document) is list:
        return dict in map(type, document) or _may_be_record_list("", document, {})
    return type(document) is dict and (
        is_export_row(document)
        or any(
            may_hold_records(value)
            if type(value) is dict
            else type(value) is list and _may_be_record_list(str(key), value, document)
            for key, value in document.items()
        )
    )


def _may_be_record_list(key: str, items: list[Any], parent: Branch) -> bool:
    if not items or _ANNOTATION_KEY.fullmatch(key):
        return False
    if is_object_list(items):
        return key == "metrics" or any(
            has_time_key(item) or has_series_key(item) or may_hold_records(item) for item in items
        )
    if key == "value" and "metric" in parent:  # One Prometheus sample.
        return len(items) == 2
    if not all(type(item) is list for item in items):
        return False
    if not key and all(map(is_object_list, items)):
        return True
    width = len(parent["columns"]) if type(parent.get("columns")) is list else 2
    return all(len(row) == width and SCALAR_TYPES.issuperset(map(type, row)) for row in items)


def _convert_rows(rows: list[Any], parent: Branch) -> list[Branch] | None:
    """Return `rows` as objects, if they have `columns` in `parent` or pair a time with a value."""
    if type(columns := parent.get("columns")) is list and len(columns) == len(rows[0]):
        return [dict(zip(map(str, columns), row, strict=True)) for row in rows]
    for index, names in enumerate((("time", "value"), ("value", "time"))):
        if all(len(row) == 2 and parse_time(row[index]) is not None for row in rows):
            return [dict(zip(names, row, strict=True)) for row in rows]
    return None


def _is_reading(value: Any) -> bool:
    return not isinstance(parse_value(value), str)


class ListSplitter:
    """Splits one document. It removes the lists from the document as it goes."""

    def __init__(self, options: StreamOptions, limits: Limits) -> None:
        self._options, self._limits = options, limits
        self._named_fields = options.get_field_names()
        self._field_count = 0

    def split_document(self, document: Branch | list[Any]) -> list[Record]:
        """Return the records in `document`."""
        if isinstance(document, dict):
            if is_export_row(document):
                return list(self._split_items([document], {}, ()))
            return list(self._split_object(document, {}, (), is_item=False))
        if is_object_list(document):
            # A plain batch holds what single messages would, so its items get no series.
            are_items = any(map(self._is_series_item, document))
            return list(self._split_items(document, {}, (), are_items=are_items))
        if document and all(map(is_object_list, document)):
            return [record for items in document for record in self.split_document(items)]
        if rows := self._select_items("", "", document, {}):
            return list(self._split_items(rows, {}, ()))
        return [build_record(flatten_document(document, self._limits))]

    @staticmethod
    def _is_series_item(item: Branch) -> bool:
        return is_export_row(item) or "NodeId" in item or is_named_value(item)

    def _split_items(
        self, items: list[Branch], envelope: Fields, series: tuple[str, ...], are_items: bool = True
    ) -> Iterator[Record]:
        entity_id = None
        for item in items:
            if "last_changed" in item and (entity_id := item.get("entity_id", entity_id)):
                item["entity_id"] = entity_id  # Home Assistant may name it only once.
            is_telegraf_metric = "fields" in item and "tags" in item
            is_item = (are_items and not is_telegraf_metric) or may_hold_records(item)
            if item or not are_items:
                yield from self._split_object(item, envelope, series, is_item=is_item)

    def _split_object(
        self, branch: Branch, envelope: Fields, series: tuple[str, ...], *, is_item: bool
    ) -> Iterator[Record]:
        has_targets = self._has_own_targets(branch)
        lists = [] if has_targets else list(self._extract_lists(branch, "", self._limits.nesting))
        fields = flatten_document(branch, self._limits)
        if is_item:
            time_field = find_time_field(fields)
            remove_protocol_fields(fields, self._named_fields)
            series += self._extract_series(fields, is_timed=time_field is not None)
            if time_field is not None:
                envelope = self._remove_times(envelope)
                if time_field.lower() not in TIME_NAMES and self._options.time not in fields:
                    fields["time"] = fields[time_field]
        fields = envelope | fields
        self._field_count += len(fields)
        if self._field_count > self._limits.payload_bytes:
            raise RejectedInputError("too_many_fields")
        if not lists:
            yield build_record(fields, ",".join(series) if fields else "")
        for path, items in lists:
            names = [key for key in path if not _CONTAINER_KEY.fullmatch(key)]
            label = (".".join(names),) if names else ()
            yield from self._split_items(items, fields, series + label)

    def _has_own_targets(self, branch: Branch) -> bool:
        """Whether all that `--target` names is outside the lists, so that it must count once."""
        targets = self._options.target
        return bool(targets) and all(_has_scalar(branch, target) for target in targets)

    def _extract_lists(
        self, branch: Branch, prefix: str, max_depth: int
    ) -> Iterator[tuple[tuple[str, ...], list[Branch]]]:
        """Remove the lists of records from `branch`, and yield each with its keys."""
        if max_depth < 1:
            raise RejectedInputError("too_deep")
        for key, value in list(branch.items()):
            if type(value) is dict:
                for path, inner in self._extract_lists(value, f"{prefix}{key}.", max_depth - 1):
                    yield (str(key), *path), inner
            elif type(value) is list and (
                items := self._select_items(str(key), f"{prefix}{key}.", value, branch)
            ):
                del branch[key]
                yield (str(key),), items

    def _select_items(
        self, key: str, prefix: str, items: list[Any], parent: Branch
    ) -> list[Branch] | None:
        """Return `items` as objects if they are records, and no option names one by its index."""
        if not _may_be_record_list(key, items, parent):
            return None
        if any(
            name.startswith(prefix) and name.removeprefix(prefix).partition(".")[0].isdecimal()
            for name in self._named_fields
        ):
            return None
        if not is_object_list(items):
            return _convert_rows(items if type(items[0]) is list else [items], parent)
        return items if key == "metrics" or any(map(self._is_record, items)) else None

    def _is_record(self, item: Branch) -> bool:
        if may_hold_records(item):
            return True
        fields = flatten_document(item, self._limits)
        time_field = find_time_field(fields)
        roles = {time_field, *find_series_labels(fields, time_field is not None)} - {None}
        roles |= {self._options.time, self._options.key} & fields.keys()
        return bool(roles) and any(
            name in self._options.target or _is_reading(value)
            for name, value in fields.items()
            if name not in roles
        )

    def _extract_series(self, fields: Fields, is_timed: bool) -> tuple[str, ...]:
        """Return the labels of the item `fields`, and remove those that no option names."""
        if self._options.key in fields:
            return ()
        labels = find_series_labels(fields, is_timed)
        names = [name for name in labels if name not in self._named_fields]
        for name in names:
            del fields[name]
        return tuple(f"{name}={labels[name]}" for name in names)

    def _remove_times(self, envelope: Fields) -> Fields:
        return {
            name: value
            for name, value in envelope.items()
            if name.lower() not in TIME_NAMES or name in self._named_fields
        }


def _has_scalar(branch: Any, path: str) -> bool:
    """Whether the dotted `path` leads through objects from `branch` to a leaf."""
    if type(branch) is not dict:
        return False
    key, _, remainder = path.partition(".")
    is_leaf = path in branch and type(branch[path]) in SCALAR_TYPES
    return is_leaf or (bool(remainder) and _has_scalar(branch.get(key), remainder))
