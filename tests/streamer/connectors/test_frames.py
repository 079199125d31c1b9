from contextlib import contextmanager

import pytest
import zmq
from hypothesis import given
from hypothesis import strategies as st

from streamer.connectors.ingest_queue import ENVELOPE_BYTES, MAX_BATCH_BYTES
from streamer.connectors.zeromq.frames import MAX_TOPIC_BYTES, FrameReader
from streamer.core.envelope import OVERSIZE, UNFRAMED

LIMIT = 6


@contextmanager
def queue_messages(messages):
    """Yield a socket on which `messages` are queued."""
    with (
        zmq.Context() as context,
        context.socket(zmq.PUSH) as sender,
        context.socket(zmq.PULL) as receiver,
    ):
        sender.hwm = receiver.hwm = sender.linger = 0
        sender.bind("inproc://frames")
        receiver.connect("inproc://frames")
        for frames in messages:
            sender.send_multipart(frames)
        yield receiver


def compute_expected(first, *others):
    topic = first.decode(errors="replace") if others else ""
    payload = max(reversed(others), key=len, default=first)
    if len(payload) > LIMIT:
        return topic, OVERSIZE, b""
    return topic, 0 if others else UNFRAMED, payload


@given(st.lists(st.lists(st.binary(max_size=LIMIT + 2), min_size=1, max_size=5), max_size=8))
def test_any_frames_give_one_envelope_a_message(messages):
    with queue_messages(messages) as socket:
        received = FrameReader(LIMIT).read_messages(socket, MAX_BATCH_BYTES)
    envelopes = list(received.build_envelopes("feed", 5.0))
    assert [(e.topic, e.flags, e.payload) for e in envelopes] == [
        compute_expected(*m) for m in messages
    ]
    assert all((e.source, e.arrival) == ("feed", 5.0) for e in envelopes)


def test_empty_messages_fill_a_batch_too_and_the_rest_wait():
    count = MAX_BATCH_BYTES // ENVELOPE_BYTES + 100
    with queue_messages([[b""]] * count) as socket:
        reader = FrameReader(LIMIT)
        sizes = [len(reader.read_messages(socket, 2 * MAX_BATCH_BYTES).payloads) for _ in range(3)]
    assert sizes == [count - 99, 99, 0]


@pytest.mark.parametrize("limit", [LIMIT, 3 * MAX_TOPIC_BYTES])
def test_the_largest_message_fits_at_the_end_of_a_batch(limit):
    filler = [[b"t" * 60_000, b""]] * 17 + [[b"t" * (MAX_BATCH_BYTES - 17 * 60_160 - 161), b""]]
    largest = [b"t" * 2 * MAX_TOPIC_BYTES, b"a" * limit, b"b" * limit]
    with queue_messages([*filler, largest, [b"next"]]) as socket:
        reader = FrameReader(limit)
        received = reader.read_messages(socket, MAX_BATCH_BYTES)
        assert (received.topics[-1], received.payloads[-1]) == ("t" * MAX_TOPIC_BYTES, b"b" * limit)
        assert reader.read_messages(socket, MAX_BATCH_BYTES).payloads == [b"next"]


def test_equal_topics_share_one_string_in_a_bounded_cache(monkeypatch):
    monkeypatch.setattr("streamer.connectors.columns._MAX_TOPIC_CACHE_BYTES", 1000)
    topics = ["kiln", "kiln", *(f"topic{n}" for n in range(20)), "kiln"]
    with queue_messages([[topic.encode(), b"1"] for topic in topics]) as socket:
        received = FrameReader(LIMIT).read_messages(socket, MAX_BATCH_BYTES).topics
    assert received == topics
    assert received[0] is received[1] is not received[-1]
