"""The client's side of a persistent MQTT session: its filters, and what it has received."""

from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress, pairwise

import msgspec
import numpy as np
from isal.isal_zlib import crc32

from streamer.connectors.mqtt.messages import DUP_BIT, MAX_PACKET_ID, QUEUED_BIT, Messages
from streamer.connectors.mqtt.progress import POSITION_MASK, Progress
from streamer.core.message_batch import SourceStateStore

RECEIVE_MAXIMUM = 16_000
"""Unacknowledged messages that an MQTT 5 broker may send, and so the most it can redeliver."""
FINGERPRINT_RETENTION_BYTES = 8 * RECEIVE_MAXIMUM
"""How many bytes of the latest fingerprints must survive a restart."""
_HOLD_SECONDS = 1
_NEW_SESSION = 0
_CHECKSUM_MASK = 0xFFFFFFFF


@dataclass(frozen=True)
class Session:
    client_id: str
    filters: Sequence[str]
    """Every filter that the broker may still hold."""
    fingerprints: bytes


def load_session(store: SourceStateStore, client_id: str | None, filters: Sequence[str]) -> Session:
    """Return the session in `store`, after recording that the broker may hold `filters`.

    If `client_id` is None, the id is derived from the identity of `store`.
    """
    stored_filters = msgspec.json.decode(store.read_value() or b"[]", type=list[str])
    filters = sorted({*stored_filters, *filters})
    store.write_value(msgspec.json.encode(filters))
    # MQTT obliges a broker to accept only ids of up to 23 letters and digits.
    client_id = client_id or f"streamer{store.get_identity()[:15]}"
    return Session(client_id, filters, store.read_log(FINGERPRINT_RETENTION_BYTES))


class RedeliveryFilter:
    """Keeps a fingerprint of each distinct message: its position, packet id and checksum.

    MQTT says that a redelivery has the DUP flag and its original packet id. RabbitMQ keeps only
    the flag and the order, so the point at which it has resumed is found from the checksums.
    """

    def __init__(self, saved_fingerprints: bytes = b"", progress: Progress | None = None) -> None:
        """`progress` says which of `saved_fingerprints` were acknowledged."""
        history = array("Q", saved_fingerprints)
        if _NEW_SESSION in history:
            history = history[len(history) - history[::-1].index(_NEW_SESSION) :]
        self._history = history
        self._unsaved = array("Q")
        self._by_packet_id: dict[int, int] = {}
        """The fingerprints that a packet id can match, before `_history[_indexed_count]`."""
        self._indexed_count = max(0, len(history) - RECEIVE_MAXIMUM)
        self.received_count = 0
        """Messages recorded on this connection, including redeliveries."""
        self._skip_count = self._first_id = 0
        self._is_aligned = False
        self._held = Messages()
        self._hold_deadline = 0.0
        self._latest_position = self.position = history[-1] >> 48 if history else 0
        """That of the last message recorded or recognized."""
        self.progress = progress or Progress()
        self.progress.validate_positions(self.position, min(len(history), RECEIVE_MAXIMUM))

    def record_messages(self, messages: Messages) -> list[int]:
        """Record those of `messages` that are queued. Return the indexes of the redeliveries."""
        queued = messages.select_queued()
        if DUP_BIT not in (dup_mask := queued.get_mask(DUP_BIT)):
            if queued:
                self._append_fingerprints(queued)
            return []
        indexes = compress(range(len(messages)), messages.get_mask(QUEUED_BIT))
        columns = queued.packet_ids, map(bool, dup_mask), queued.topics, queued.payloads
        return list(compress(indexes, map(self.record_message, *columns, strict=True)))

    def _append_fingerprints(self, messages: Messages) -> None:
        """Record `messages` as distinct, with no Python bytecode for each."""
        count, first_position = len(messages), self._latest_position + 1
        positions = np.arange(first_position, first_position + count, dtype=np.uint64)
        packet_ids = np.fromiter(messages.packet_ids, np.uint64, count)
        checksums = np.fromiter(_compute_checksums(messages), np.uint64, count)
        fingerprints = (positions << 48 | packet_ids << 32 | checksums).tobytes()
        self._history.frombytes(fingerprints)
        self._unsaved.frombytes(fingerprints)
        self._latest_position = self.position = (self._latest_position + count) & POSITION_MASK
        self._skip_count = 0
        self.received_count += count

    def record_message(self, packet_id: int, dup: bool, topic: str, payload: bytes) -> bool:
        """Record the fingerprint of `packet_id`, `topic` and `payload`.

        Return whether the message is a redelivery, which requires its `dup` flag.
        """
        self.received_count += 1
        identity = packet_id << 32 | crc32(payload, crc32(topic.encode()))
        if dup and self._skip_count:
            self._skip_count -= 1
            self.position = (self._latest_position - self._skip_count) & POSITION_MASK
            return True
        if dup and (fingerprint := self._find_fingerprint(identity)):
            self.position = fingerprint >> 48
            return True
        self._skip_count = 0
        self._latest_position = self.position = (self._latest_position + 1) & POSITION_MASK
        self._history.append(fingerprint := self.position << 48 | identity)
        self._unsaved.append(fingerprint)
        return False

    def _find_fingerprint(self, identity: int) -> int | None:
        """A fingerprint expires well before the packet ids wrap around. Otherwise a sensor that
        repeats one value would look like a redelivery."""
        new_fingerprints = self._history[self._indexed_count :]
        self._by_packet_id.update((_get_packet_id(f), f) for f in new_fingerprints)
        self._indexed_count = len(self._history)
        fingerprint = self._by_packet_id.get(identity >> 32, 0)
        position = fingerprint >> 48  # 0 throughout in state format 1.
        is_recent = (self._latest_position - position) & POSITION_MASK < RECEIVE_MAXIMUM
        return fingerprint if is_recent and fingerprint == position << 48 | identity else None

    def begin_connection(self) -> None:
        """Expect redeliveries at the start of the next messages."""
        self._is_aligned, self._held = False, Messages()
        self.received_count = self._skip_count = self._first_id = 0

    @property
    def is_holding(self) -> bool:
        return bool(self._held)

    def release_messages(self, messages: Messages, now: float) -> Messages:
        """Return the messages to record, given the `messages` that were read at time `now`.

        A connection's first redeliveries are held until there are enough to align them.
        """
        if self._is_aligned:
            return messages
        if messages:
            self._hold_deadline = now + _HOLD_SECONDS
        self._held.extend(messages)
        self._first_id = self._first_id or next(filter(None, messages.packet_ids), 0)
        if queued := self._held.select_queued():
            self._is_aligned = self._align_redeliveries(queued, now > self._hold_deadline)
            if not self._is_aligned:
                return Messages()
        messages, self._held = self._held, Messages()
        return messages

    def _align_redeliveries(self, queued: Messages, is_complete: bool) -> bool:
        """Decide how to recognize redeliveries, from a connection's first `queued` messages.

        Return False if that needs more messages, unless `is_complete` says that none will come.
        """
        redelivered_count = (queued.get_mask(DUP_BIT) + b"\0").index(0)
        checksums = array("I", _compute_checksums(queued))[:redelivered_count]
        first_id, progress = queued.packet_ids[0], self.progress
        if not redelivered_count or not self._history:
            progress.resume_from(self._latest_position)
            return True
        # From 1, the ids may be the original ones or new ones.
        if self._first_id != 1 and (
            first_id == _get_packet_id(self._history[-1]) + 1
            or self._find_fingerprint(first_id << 32 | checksums[0])
        ):
            return True
        max_count = (self._latest_position - progress.confirmed) & POSITION_MASK
        if not is_complete and len(queued) == redelivered_count < max_count:
            return False
        self._skip_count = self._count_overlap(checksums, first_id, max_count)
        self._by_packet_id, self._indexed_count = {}, len(self._history)
        progress.resume_from(self._latest_position - self._skip_count)
        return True

    def _count_overlap(self, checksums: array[int], first_id: int, max_count: int) -> int:
        """Return how many of `checksums` repeat the end of the history, up to `max_count`.

        Equal payloads match at several offsets. A message whose acknowledgement was sent is then
        a redelivery only on further evidence, so a repeated reading is not lost.
        """
        history = array("I", [fingerprint & _CHECKSUM_MASK for fingerprint in self._history])
        unacknowledged_count = (self._latest_position - self.progress.sent) & POSITION_MASK
        counts = [
            count
            for count in range(min(max_count, len(history)) + 1)
            if (count <= len(checksums) or count == unacknowledged_count)
            and history[len(history) - count :][: len(checksums)] == checksums[:count]
        ]
        min_count = next((count for count in counts if count >= unacknowledged_count), counts[-1])
        occurrences = Counter(history)
        keeps_ids = not any(
            second <= first != MAX_PACKET_ID
            for first, second in pairwise(map(_get_packet_id, self._history))
        )
        for count in reversed(counts[counts.index(min_count) + 1 :]):
            has_same_id = keeps_ids and _get_packet_id(self._history[-count]) == first_id
            acknowledged = history[len(history) - count : len(history) - min_count]
            if has_same_id or 1 in map(occurrences.__getitem__, acknowledged):
                return count
        return min_count

    def reset_session(self) -> bool:
        """Clear the fingerprints for a new broker session. Return whether there were any."""
        had_fingerprints = bool(self._history)
        self._history, self._by_packet_id = array("Q"), {}
        self._indexed_count = self._skip_count = 0
        self.progress.resume_from(self._latest_position)
        self._unsaved.append(_NEW_SESSION)
        return had_fingerprints

    def take_unsaved(self) -> bytes:
        """Return the fingerprints recorded since the last call, for the state log."""
        if (excess := len(self._history) - RECEIVE_MAXIMUM) > RECEIVE_MAXIMUM:
            del self._history[:excess]
            self._by_packet_id, self._indexed_count = {}, 0
        self.progress.record_received(self._latest_position)
        unsaved, self._unsaved = self._unsaved, array("Q")
        return unsaved.tobytes()


def _compute_checksums(messages: Messages) -> Iterator[int]:
    return map(crc32, messages.payloads, map(crc32, map(str.encode, messages.topics)), strict=True)


def _get_packet_id(fingerprint: int) -> int:
    return fingerprint >> 32 & MAX_PACKET_ID
