"""`--id`: the order in which predictions expire, and the ones that a label finds."""

import msgspec
import pytest

from streamer.streams.join_index import JoinIndex, PendingPrediction


def build_index(entries, max_count=10, is_restored=False):
    """Each of `entries` is an id, a stream and a value of `--key`. They come 10 s apart."""
    index = JoinIndex(max_count, 60)
    for number, (record_id, stream, key_value) in enumerate(entries):
        index.add_prediction(("y", record_id), PendingPrediction(stream, key_value, 10.0 * number))
    if is_restored:
        data, index = index.dump_state(), JoinIndex(max_count, 60)
        index.load_state(data)
    return index


def list_expired(index, now=None):
    return [(key[1], prediction.stream_key) for key, prediction in index.pop_expired(now)]


def list_found(index, *label):
    return [prediction.stream_key for prediction in index.find_predictions(("y", "1"), *label)]


@pytest.mark.parametrize("is_restored", [False, True])
@pytest.mark.parametrize(("max_count", "now"), [(1, None), (10, 75)])
def test_the_oldest_predictions_expire_although_streams_share_an_id(max_count, now, is_restored):
    entries = [("1", "a", None), ("2", "a", None), ("1", "b", None)]
    index = build_index(entries, max_count, is_restored)
    assert list_expired(index, now) == [("1", "a"), ("2", "a")]
    assert list_found(index, "labels", None) == ["b"]


@pytest.mark.parametrize("is_restored", [False, True])
def test_a_label_finds_its_predictions_in_their_order_of_arrival(is_restored):
    entries = [("1", "a", "7"), ("1", "b", None), ("1", "c", "8"), ("1", "d", "7")]
    index = build_index(entries, is_restored=is_restored)
    assert list_found(index, "labels", None) == ["a", "b", "c", "d"]
    assert list_found(index, "labels", "7") == ["a", "b", "d"]
    assert list_found(index, "d", "7") == ["d"]


def test_a_prediction_does_not_expire_with_the_one_that_it_replaced():
    index = build_index([("1", "a", None), ("1", "a", None)])
    assert (list_expired(index, 65), list_expired(index, 75)) == ([], [("1", "a")])


def test_a_state_that_lists_several_predictions_for_one_id_loads():
    index = JoinIndex(10, 60)
    pending = [[["y", "1"], [["a", None, 0.0], ["b", None, 1.0]]]]
    index.load_state(msgspec.msgpack.encode([pending, []]))
    assert (list_found(index, "labels", None), index.is_changed) == (["a", "b"], False)
