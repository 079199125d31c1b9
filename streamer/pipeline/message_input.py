"""From the envelopes of one source to a batch of records, each with its route."""

import math
from itertools import compress
from operator import attrgetter
from typing import Final

import numpy as np

from streamer.core.envelope import (
    BACKLOG,
    OVERSIZE,
    QUARANTINED,
    RETAINED,
    TRUNCATED,
    UNFRAMED,
    Envelope,
)
from streamer.core.framing import split_topic
from streamer.core.record_batch import RecordBatch
from streamer.core.rejections import RejectionKey
from streamer.parsers import Decoder
from streamer.parsers.batch_decoder import BatchDecoder, Messages
from streamer.pipeline.rejection_batch import RejectionBatch
from streamer.pipeline.routing import FORECAST, FORMAT_FLAGS, IGNORED, KEYED, RouteTable

_REJECTED_FLAGS: Final = {
    OVERSIZE: "payload_too_large",
    QUARANTINED: "set_aside",
    RETAINED: "retained",
    TRUNCATED: "truncated_capture",
}
_get_topic, _get_payload, _get_arrival, _get_flags = map(
    attrgetter, ("topic", "payload", "arrival", "flags")
)


class MessageInput:
    def __init__(self, routes: RouteTable, decoder: Decoder, rejected: RejectionBatch) -> None:
        self._routes, self._batch_decoder, self._rejected = routes, BatchDecoder(decoder), rejected

    def decode_envelopes(
        self, source: str, envelopes: list[Envelope], has_flags: bool
    ) -> RecordBatch:
        """Return the records in `envelopes` of `source`, and count what is rejected.

        None of them may be a tick. Their flags are read only if `has_flags`.
        """
        table = self._routes
        table.prepare_batch()
        topics, payloads = list(map(_get_topic, envelopes)), list(map(_get_payload, envelopes))
        receive_times = arrival_times = np.fromiter(map(_get_arrival, envelopes), float)
        flags = np.fromiter(map(_get_flags, envelopes), int) if has_flags else np.zeros(0, int)
        if has_flags:
            arrival_times = np.where(flags & BACKLOG, math.nan, receive_times)
            for index in np.flatnonzero(flags & UNFRAMED).tolist():
                topics[index], payloads[index] = split_topic(
                    topics[index] or "default", payloads[index]
                )
        routes = table.route_topics(source, topics)
        route_flags = int(np.bitwise_or.reduce(table.flags[routes]))

        rejections: list[tuple[float, float, RejectionKey, int]] = []
        if has_flags or route_flags & IGNORED:
            is_kept = table.flags[routes] & IGNORED == 0
            for index in np.flatnonzero(flags & sum(_REJECTED_FLAGS)).tolist():
                if is_kept[index]:
                    reason = next(r for flag, r in _REJECTED_FLAGS.items() if flags[index] & flag)
                    key = RejectionKey(topics[index], None, reason)
                    rejections.append((is_kept[:index].sum() - 0.5, receive_times[index], key, 1))
                    is_kept[index] = False
            topics, payloads = list(compress(topics, is_kept)), list(compress(payloads, is_kept))
            routes, arrival_times = routes[is_kept], arrival_times[is_kept]
            receive_times = receive_times[is_kept]

        if route_flags & FORECAST:
            table.unpack_forecasts(routes, payloads)
        messages = Messages(topics, payloads, arrival_times, table.options[routes].tolist())
        formats = {name for name, flag in FORMAT_FLAGS.items() if route_flags & flag}
        batch, message_indices, series, failures = self._batch_decoder.decode_messages(
            messages, formats
        )
        rejections += [(index, receive_times[index], key, count) for index, key, count in failures]
        for position, time, key, count in sorted(rejections, key=lambda rejection: rejection[0]):
            self._rejected.position = float(message_indices.searchsorted(position)) - 0.5
            self._rejected.time = float(time)
            self._rejected.add_key(key, count)
        batch.headers["route_index"] = routes[message_indices]
        batch.headers["arrival_time"] = arrival_times[message_indices]
        batch.headers["receive_time"] = receive_times[message_indices]
        if series or route_flags & KEYED:
            table.route_records(batch, series)
        return batch
