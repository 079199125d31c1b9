"""The rows of any file, grouped by the series that they belong to."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from itertools import count
from operator import itemgetter
from typing import Any, Final, NamedTuple

from msgspec.structs import replace

from streamer.config.settings import Settings
from streamer.core.envelope import RETAINED, TRUNCATED, Envelope
from streamer.core.records import Names, Values, get_rejection_reason
from streamer.core.rejections import RejectedInputError, RejectionKey
from streamer.core.timestamps import TIME_NAMES
from streamer.core.values import format_identifier
from streamer.files.chunks import TableChunk
from streamer.files.inference.series import ColumnRoles, infer_column_roles
from streamer.files.messages import is_captured
from streamer.files.stream_naming import Labels, parse_labels
from streamer.parsers import Decoder

_MAX_DOCUMENT_BYTES: Final = 1 << 40
"""An export is often one JSON document, so the limit on a payload does not apply."""
_RESPONSE_MARKERS: Final = frozenset({"data.resultType", "statement_id"})
_RESPONSE_FIELD: Final = re.compile(
    r"status|statement_id|partial|isPartial|(?:data|stats|warnings|infos|columns)\..*"
)
"""What Prometheus and InfluxDB say about the query, which every row of their JSON inherits."""


class SeriesShape(NamedTuple):
    topic: str
    series: str
    labels: tuple[tuple[str, str], ...]
    names: Names
    """Of the fields. An empty one is not used."""


type NumberedRows = list[tuple[int, Values]]


class SeriesReader:
    def __init__(self, file_name: str, settings: Settings, label_names: Collection[str]) -> None:
        """The fields `label_names` identify series, as do those that the file's format names."""
        self.rejections: Counter[RejectionKey] = Counter()
        self.is_capture = False
        self._file_name, self._settings, self._label_names = file_name, settings, label_names
        self._decoder = Decoder(replace(settings.limits, payload_bytes=_MAX_DOCUMENT_BYTES))
        self._roles: ColumnRoles | None = None
        self._row_numbers = count()

    def group_rows(self, chunk: TableChunk | list[Envelope]) -> dict[SeriesShape, NumberedRows]:
        """Return the rows of `chunk` by series and shape, each with its number in the file."""
        groups: dict[SeriesShape, NumberedRows] = defaultdict(list)
        parts = self._split_table(chunk) if isinstance(chunk, TableChunk) else self._decode(chunk)
        for shape, rows in parts:
            groups[shape] += rows
        return groups

    def _split_table(self, chunk: TableChunk) -> Iterator[tuple[SeriesShape, NumberedRows]]:
        options, header = self._settings.get_topic_options(self._file_name), chunk.header
        roles = self._roles = self._roles or infer_column_roles(chunk, options, True)
        tags = ("tags",) if header[:2] == ("name", "tags") else ()
        identities = [n for n in header if n in (*roles.series, *self._label_names, *tags)]
        get_identity = itemgetter(slice(0), *map(header.index, identities))
        groups: dict[Any, NumberedRows] = defaultdict(list)
        for row, number in zip(chunk.rows, self._row_numbers, strict=False):
            groups[get_identity(row)].append((number, row))
        # An unused column keeps its index, under an empty name.
        names = tuple("" if name in roles.unused else name for name in header)
        for identity, rows in groups.items():
            labels = _format_labels(dict(zip(identities, identity[1:], strict=True)))
            series = ",".join(f"{n}={labels[n]}" for n in roles.series if n in labels)
            yield SeriesShape(self._file_name, series, tuple(labels.items()), names), rows

    def _decode(self, envelopes: list[Envelope]) -> Iterator[tuple[SeriesShape, NumberedRows]]:
        groups: dict[tuple[Any, ...], NumberedRows] = defaultdict(list)
        for message in envelopes:
            self.is_capture |= is_captured(message, self._file_name)
            for names, values, series in self._decode_message(message):
                own = tuple(values[names.index(n)] for n in self._label_names if n in names)
                groups[message.topic, series, names, own].append((next(self._row_numbers), values))
        for (topic, series, names, own), rows in groups.items():
            fields = dict(zip([n for n in self._label_names if n in names], own, strict=True))
            labels = {"topic": topic} if self.is_capture else {}
            labels |= parse_labels(series) | _format_labels(fields)
            if not _RESPONSE_MARKERS.isdisjoint(names):
                names = tuple("" if _RESPONSE_FIELD.fullmatch(name) else name for name in names)
            yield SeriesShape(topic, series, tuple(labels.items()), names), rows

    def _decode_message(self, message: Envelope) -> Iterator[tuple[Names, Values, str]]:
        topic, options = message.topic, self._settings.get_topic_options(message.topic)
        try:
            if message.flags & (RETAINED | TRUNCATED):
                is_retained = message.flags & RETAINED
                raise RejectedInputError("retained" if is_retained else "truncated_capture")
            records = self._decoder.decode(topic, message.payload, options, message.arrival)
        except RejectedInputError as error:
            self.rejections[RejectionKey(topic, error.field, error.reason)] += 1
            return
        for names, values, series in records:
            if reason := get_rejection_reason((names, values, series)):
                self.rejections[RejectionKey(topic, None, reason)] += 1
            elif math.isnan(message.arrival) or find_time_name(names, options.time):
                yield names, values, series
            else:
                yield (*names, "time"), (*values, message.arrival), series


def find_time_name(names: Names, option: str | None) -> str | None:
    """Return the one of `names` that `option`, the value of `--time`, or convention selects."""
    conventional = [name for name in names if name.lower() in TIME_NAMES]
    default = min(conventional, key=lambda name: TIME_NAMES.index(name.lower()), default=None)
    return option if option in names else default


def _format_labels(cells: dict[str, Any]) -> Labels:
    return {name: text for name, cell in cells.items() if (text := format_identifier(cell))}
