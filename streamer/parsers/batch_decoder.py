"""Many messages to one `RecordBatch`. Python runs for each new shape, not for each message."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, Final, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamer.config.stream import StreamOptions
from streamer.core.record_batch import RecordBatch
from streamer.core.records import Names, Record, get_rejection_reason, make_portable
from streamer.core.rejections import RejectedInputError, RejectionKey
from streamer.parsers.decoder import Decoder
from streamer.parsers.diagnosis import diagnose_rejection
from streamer.parsers.documents import get_leaf_names
from streamer.parsers.record_time import sort_oldest_first

MAX_CACHED_NAMES: Final = 20_000


class Messages(NamedTuple):
    """Messages by column. Each sequence has one element for each message."""

    topics: Sequence[str]
    payloads: Sequence[bytes]
    arrival_times: NDArray[np.float64]
    options: Sequence[StreamOptions]


class DecodedMessages(NamedTuple):
    batch: RecordBatch
    message_indices: NDArray[np.intp]
    """For each record, the message that it came from."""
    series: dict[int, str]
    """By record index, for the records that name a series."""
    rejections: list[tuple[int, RejectionKey, int]]
    """Each with a message index and a count."""


class BatchDecoder:
    def __init__(self, decoder: Decoder) -> None:
        self._decoder = decoder
        self._shapes: dict[int, Names | None] = {}
        """None for a shape whose documents are not exactly one record."""
        self._cached_name_count = 0

    def decode_messages(self, messages: Messages, formats: set[str]) -> DecodedMessages:
        """Decode `messages`, whose options name the payload formats in `formats`."""
        documents, undecoded = self._decode_documents(messages, formats)
        if len(undecoded) < len(documents):
            batch = self._scan_documents(documents, undecoded)
            shapes = batch.headers["shape"]
            for shape, index in _find_example_records(shapes):
                if names := self._get_names(shape, documents[index], batch.headers[index]):
                    batch.shapes[shape] = names
                else:
                    undecoded.update(batch.find_records(shape).tolist())
            if not undecoded:
                return DecodedMessages(batch, np.arange(len(documents)), {}, [])
        return self._parse_remaining(messages, documents, sorted(undecoded))

    def _decode_documents(
        self, messages: Messages, formats: set[str]
    ) -> tuple[list[Any], set[int]]:
        """Return each payload's document, and the indices at which None stands in for one."""
        payloads, parsers = messages.payloads, self._decoder.parsers
        decode = next(filter(None, (parsers[name].decode_document for name in formats)), None)
        if decode is None or not payloads:
            return [None] * len(payloads), set(range(len(payloads)))
        if len(formats) > 1 or max(map(len, payloads)) > self._decoder.limits.payload_bytes:
            # An empty payload fails to decode, and so reaches its own parser.
            payloads = [
                payload
                if parsers[options.format].decode_document is decode
                and len(payload) <= self._decoder.limits.payload_bytes
                else b""
                for payload, options in zip(payloads, messages.options, strict=True)
            ]
        documents: list[Any] = []
        undecoded, pending = set(), map(decode, payloads)
        while len(documents) < len(payloads):
            try:
                documents.extend(pending)
            except ValueError, RecursionError, msgspec.DecodeError:
                undecoded.add(len(documents))
                documents.append(None)
        return documents, undecoded

    def _scan_documents(self, documents: list[Any], undecoded: set[int]) -> RecordBatch:
        try:
            return RecordBatch(documents)
        except OverflowError, RecursionError:
            for index, document in enumerate(documents):
                try:
                    msgspec.msgpack.encode(document)
                except OverflowError, RecursionError:
                    documents[index] = None
                    undecoded.add(index)
            return RecordBatch(documents)

    def _get_names(self, shape: int, document: Any, header: np.void) -> Names | None:
        if shape not in self._shapes:
            if self._cached_name_count > MAX_CACHED_NAMES:
                self._shapes, self._cached_name_count = {}, 0
            names = self._shapes[shape] = get_leaf_names(document, self._decoder.limits)
            self._cached_name_count += 1 + sum(1 + len(name) // 64 for name in names or ())
        names = self._shapes[shape]
        # The counts differ when two paths flatten to one name.
        return names if names and len(names) == header["cell_count"] else None

    def _parse_remaining(
        self, messages: Messages, documents: list[Any], indices: list[int]
    ) -> DecodedMessages:
        """Replace the documents at `indices` with the flat records that their parsers give."""
        expanded: list[Any] = []
        record_counts = np.ones(len(documents), np.intp)
        names_by_index: dict[int, Names] = {}
        series_by_index, rejections, start = {}, [], 0
        arrival_times = messages.arrival_times.tolist()
        for index in indices:
            expanded += documents[start:index]
            start, options = index + 1, messages.options[index]
            records: Sequence[Record] = ()
            try:
                topic, payload = messages.topics[index], messages.payloads[index]
                records = self._decoder.decode(topic, payload, options, arrival_times[index])
            except RejectedInputError as error:
                if not options.ignore:
                    key = _build_rejection_key(messages, index, error.reason, error.field)
                    rejections.append((index, key, 1))
            else:
                if len(records) != 1 or not records[0][0]:
                    reasons = Counter(filter(None, map(get_rejection_reason, records)))
                    if not (records or options.ignore):
                        reasons["no_target"] = 1
                    rejections += [
                        (index, _build_rejection_key(messages, index, reason, None), count)
                        for reason, count in reasons.items()
                    ]
                    valid = [record for record in records if not get_rejection_reason(record)]
                    records = valid and sort_oldest_first(valid, options.time)
            record_counts[index] = len(records)
            for names, values, series in records:
                if series:
                    series_by_index[len(expanded)] = series
                names_by_index[len(expanded)] = names
                expanded.append(dict(zip(names, values, strict=True)))
        expanded += documents[start:]
        try:
            batch = RecordBatch(expanded)
        except OverflowError:
            for index, names in names_by_index.items():
                values = make_portable(tuple(expanded[index].values()))
                expanded[index] = dict(zip(names, values, strict=True))
            batch = RecordBatch(expanded)
        for shape, index in _find_example_records(batch.headers["shape"]):
            batch.shapes[shape] = (
                names_by_index.get(index)
                or self._get_names(shape, expanded[index], batch.headers[index])
                or ()
            )
        message_indices = np.repeat(np.arange(len(documents)), record_counts)
        return DecodedMessages(batch, message_indices, series_by_index, rejections)


def _build_rejection_key(
    messages: Messages, index: int, reason: str, field: str | None
) -> RejectionKey:
    topic, format_name = messages.topics[index], messages.options[index].format
    cause = diagnose_rejection(reason, topic, messages.payloads[index], format_name)
    return RejectionKey(topic, field, reason, cause)


def _find_example_records(shapes: NDArray[np.int64]) -> Iterable[tuple[int, int]]:
    """Return each distinct value of `shapes` with the index of a record that has it."""
    ends = np.flatnonzero(np.append(shapes[1:] != shapes[:-1], True)[: len(shapes)])
    return dict(zip(shapes[ends].tolist(), ends.tolist(), strict=True)).items()
