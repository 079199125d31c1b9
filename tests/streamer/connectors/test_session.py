import pytest

from streamer.connectors.mqtt.messages import DUP_BIT, QUEUED_BIT, Messages
from streamer.connectors.mqtt.progress import Progress
from streamer.connectors.mqtt.session import RECEIVE_MAXIMUM, RedeliveryFilter


def test_a_redelivery_needs_the_flag_the_id_the_topic_and_the_payload():
    def is_redelivery(*message):
        previous = RedeliveryFilter()
        previous.record_message(7, False, "door", b"ON")
        return RedeliveryFilter(previous.take_unsaved()).record_message(*message)

    assert is_redelivery(7, True, "door", b"ON")
    assert not is_redelivery(7, False, "door", b"ON")
    assert not is_redelivery(8, True, "door", b"ON")
    assert not is_redelivery(7, True, "lamp", b"ON")
    assert not is_redelivery(7, True, "door", b"OFF")


def test_a_steady_reading_is_no_redelivery_when_the_ids_wrap_around():
    redeliveries = RedeliveryFilter()
    for packet_id in range(1, 65536):
        redeliveries.record_message(packet_id, False, "door", b"ON")
    assert redeliveries.record_message(65536 - RECEIVE_MAXIMUM, True, "door", b"ON")
    assert not redeliveries.record_message(1, True, "door", b"ON")


def test_a_new_session_clears_the_fingerprints_even_across_a_restart():
    redeliveries = RedeliveryFilter()
    redeliveries.record_message(1, False, "door", b"ON")
    assert redeliveries.reset_session()
    assert not RedeliveryFilter(redeliveries.take_unsaved()).record_message(1, True, "door", b"ON")
    assert not redeliveries.record_message(1, True, "door", b"ON")


def build_messages(payloads, first_id, dup):
    count = len(payloads)
    flags = bytes([QUEUED_BIT | DUP_BIT * dup]) * count
    packet_ids = list(range(first_id, first_id + count))
    return Messages(flags, packet_ids, ["t"] * count, [payload.encode() for payload in payloads])


def test_a_batch_has_the_fingerprints_of_its_single_messages_when_the_positions_wrap_around():
    batched, single = RedeliveryFilter(), RedeliveryFilter()
    for _ in range(7):
        messages = build_messages([str(n) for n in range(10_000)], 55_536, dup=False)
        assert batched.record_messages(messages) == []
        for packet_id, payload in zip(messages.packet_ids, messages.payloads, strict=True):
            single.record_message(packet_id, False, "t", payload)
        assert batched.take_unsaved() == single.take_unsaved()
    assert batched.position == single.position == 70_000 - 65_536


def test_the_indexes_of_redeliveries_count_the_messages_at_qos_0():
    redeliveries = RedeliveryFilter()
    redeliveries.record_messages(build_messages("a", 1, dup=False))
    messages = Messages(bytes(1), [0], ["t"], [b"a"])
    messages.extend(build_messages("ab", 1, dup=True))
    assert redeliveries.record_messages(messages) == [1]


def deliver_payloads(redeliveries, payloads, first_id=1, dup=True):
    """Return the `payloads` of a new connection that are not recognized as redeliveries."""
    redeliveries.begin_connection()
    messages = redeliveries.release_messages(build_messages(payloads, first_id, dup), 0)
    messages.extend(redeliveries.release_messages(Messages(), 60))
    duplicates = redeliveries.record_messages(messages)
    return "".join(
        p.decode() for index, p in enumerate(messages.payloads) if index not in duplicates
    )


@pytest.mark.parametrize("first_id", [1, 500])
@pytest.mark.parametrize(
    ("committed", "confirmed", "sent", "redelivered", "expected"),
    [
        ("aaaaaa", 6, 6, "aaa", "aaa"),
        ("aaaaaa", 4, 4, "aaa", "a"),
        ("aaaaaa", 3, 6, "aaa", "aaa"),  # Undecidable, so nothing is lost.
        ("ababab", 2, 4, "abab", "ab"),
        ("abcdef", 6, 6, "ff", "ff"),
        ("abcdef", 3, 6, "efg", "g"),
        ("abcdef", 3, 6, "eg", "eg"),
        ("abcdef", 2, 2, "cd", ""),
    ],
)
def test_renumbered_redeliveries_are_aligned_after_a_crash(
    tmp_path, first_id, committed, confirmed, sent, redelivered, expected
):
    before = RedeliveryFilter(b"", Progress(tmp_path / "progress"))
    deliver_payloads(before, committed, dup=False)
    fingerprints = before.take_unsaved()
    before.progress.record_sent(sent)
    before.progress.record_confirmed(confirmed)
    after = RedeliveryFilter(fingerprints, Progress(tmp_path / "progress"))
    assert deliver_payloads(after, redelivered, first_id) == expected


@pytest.mark.parametrize(
    ("committed", "expected"), [("aaaaaa", "aa"), ("bcdeaa", "aa"), ("aabcde", "")]
)
def test_progress_that_a_power_loss_left_stale_is_ignored(tmp_path, committed, expected):
    RedeliveryFilter(b"", Progress(tmp_path / "progress"))
    before = RedeliveryFilter()
    deliver_payloads(before, committed, dup=False)
    after = RedeliveryFilter(before.take_unsaved(), Progress(tmp_path / "progress"))
    assert deliver_payloads(after, committed[-2:]) == expected


@pytest.mark.parametrize(("has_reconnected", "expected"), [(False, ""), (True, "a")])
def test_packet_ids_from_1_are_trusted_until_the_broker_has_restarted_them(
    tmp_path, has_reconnected, expected
):
    before = RedeliveryFilter(b"", Progress(tmp_path / "progress"))
    if has_reconnected:
        deliver_payloads(before, "b", dup=False)
    deliver_payloads(before, "aaa", dup=False)
    fingerprints = before.take_unsaved()
    before.progress.record_sent(1 + has_reconnected)
    after = RedeliveryFilter(fingerprints, Progress(tmp_path / "progress"))
    assert deliver_payloads(after, "aaa", 1) == expected
