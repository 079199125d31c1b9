"""Decoded JSON and MessagePack documents, as records."""

from typing import Any

import msgspec

from streamer.config.limits import Limits
from streamer.config.stream import StreamOptions
from streamer.core.records import Names, Record, build_record
from streamer.core.rejections import RejectedInputError
from streamer.parsers import senml
from streamer.parsers.flattening import SCALAR_TYPES, flatten_document, is_object_list
from streamer.parsers.list_items import is_export_row
from streamer.parsers.parser import Parser
from streamer.parsers.record_lists import ListSplitter, may_hold_records


class DocumentParser(Parser):
    """The base of the formats that decode to documents."""

    def __init__(self, limits: Limits) -> None:
        super().__init__(limits)
        self._senml_units = senml.UnitRegistry(limits.streams)

    def dump_state(self) -> bytes:
        units = self._senml_units.first_units
        return msgspec.msgpack.encode(units) if units else b""

    def load_state(self, state: bytes) -> None:
        self._senml_units.first_units = msgspec.msgpack.decode(state, type=dict[str, str])

    def extract_records(
        self, document: Any, topic: str, options: StreamOptions, arrival_time: float
    ) -> list[Record]:
        """Return the records in `document`, which came on `topic` at `arrival_time`."""
        if type(document) is list and dict in map(type, document):
            document = [item for item in document if item is not None]
            if is_object_list(document) and senml.is_pack(document):
                return senml.extract_records(document, topic, arrival_time, self._senml_units)
        if type(document) not in (dict, list):
            return [build_record(flatten_document(document, self.limits))]
        return ListSplitter(options, self.limits).split_document(document)


def get_leaf_names(document: Any, limits: Limits) -> Names | None:
    """Return the field names of `document` if it is one record, whatever its leaves hold."""
    if type(document) is dict and SCALAR_TYPES.issuperset(map(type, document.values())):
        # Its stream applies the limits.
        return None if is_export_row(document) else tuple(document)
    try:
        names = tuple(flatten_document(document, limits))
    except RejectedInputError:
        return None
    return None if may_hold_records(document) else names
