"""`--id` with the labels on a topic of their own."""

from unittest.mock import Mock

import pytest

from streamer.pipeline import label_joiner
from streamer.streams import stream
from tests.support.feeds import START, Replay

OPTIONS = {"target": ["y"], "prediction": "p", "id": "n"}


def build_feed(count, **label_fields):
    predictions = [("quotes", {"n": n, "p": n + 0.5}) for n in range(count)]
    return predictions + [("labels", {"n": n, "y": n, **label_fields}) for n in range(count)]


@pytest.mark.parametrize("options", [{}, {"time": "at"}, {"time": "ts", "timezone": "Europe/Oslo"}])
@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"ts": START + 7.5},
        {"ts": int(1000 * START)},
        {"ts": "2026-10-25T02:30:00"},
        {"at": "2027-01-15T09:00:00Z"},
        {"ts": 12},
        {"ts": None},
        {"ts": "soon"},
        {"meta": {"ts": START + 1}},
        {"date": "2027-01-15", "time": "10:00:00"},
        {"ts": START + 1, "time": START + 2},
    ],
)
def test_a_label_has_the_time_that_an_encoder_gives_it(fields, options, monkeypatch):
    actual = Replay(build_feed(3, **fields), **OPTIONS, **options)
    monkeypatch.setattr(label_joiner, "_find_label_time", lambda *_: None)
    expected = Replay(build_feed(3, **fields), **OPTIONS, **options)
    assert (actual.rows, actual.rejected) == (expected.rows, expected.rejected)
    assert len(actual.rows) + actual.rejected.get("bad_time", 0) == 3


def test_labels_and_the_predictions_before_the_first_one_share_their_encoders(monkeypatch):
    monkeypatch.setattr(stream, "RowEncoder", build_encoder := Mock(wraps=stream.RowEncoder))
    replay = Replay(build_feed(50, ts=START), **OPTIONS)
    assert replay.values == list(range(50))
    assert build_encoder.call_count < 5
