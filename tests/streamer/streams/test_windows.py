import math

import pytest

from streamer.core.envelope import BACKLOG
from streamer.files.chunks import TableChunk
from streamer.pipeline.pipeline import Pipeline
from streamer.reporting.summary import summarize_pipeline
from streamer.streams.windows import MAX_HELD_WINDOWS
from tests.support.feeds import START, Replay, build_message, build_settings, build_tick


def build_message_at(seconds, payload):
    return build_message(payload, at=START + seconds)


def get_cases(messages, **options):
    """How many there are before the feed has ended."""
    pipeline = Pipeline(build_settings(every="1m", **options))
    pipeline.process_envelopes(messages)
    return sum(stream["cases"] for stream in summarize_pipeline(pipeline)["streams"])


def test_each_span_holds_the_last_value_known_at_its_end():
    replay = Replay(
        [
            build_message_at(5, "1"),
            build_message_at(50, "2"),
            build_message_at(60, "3"),
            build_message_at(250, "4"),
        ],
        every="1m",
    )
    assert replay.values == [2, 3, 3, 3, 4]
    assert replay.get_column("time") == [f"2027-01-15T08:0{n}:00Z" for n in range(1, 6)]


def test_the_clock_closes_spans_as_a_message_would():
    feed = [build_message_at(5, "1"), build_message_at(130, "2")]
    ticked = [
        feed[0],
        build_tick(START + 59),
        build_tick(START + 61),
        build_tick(START + 125),
        feed[1],
    ]
    assert Replay(ticked, every="1m").rows == Replay(feed, every="1m").rows
    assert (get_cases(ticked[:2]), get_cases(ticked[:3])) == (0, 1)


def test_the_clock_does_not_close_the_spans_of_an_old_file():
    assert (
        get_cases([build_message_at(0, {"ts": START - 1e7, "v": 1}), build_tick(START + 600)]) == 0
    )
    assert get_cases([build_message_at(0, {"ts": START, "v": 1}), build_tick(START + 65)]) == 1


def test_fields_that_come_apart_are_held_together():
    replay = Replay(
        [
            build_message_at(1, {"a": 1}),
            build_message_at(2, {"b": 2}),
            build_message_at(61, {"a": 3}),
        ],
        every="1m",
    )
    assert replay.series == {("t", "a"): [1, 3], ("t", "b"): [2, 2]}


def test_a_counter_is_summed_over_each_span():
    feed = [
        build_message_at(s, str(total)) for s, total in [(0, 10), (20, 11), (40, 14), (130, 19)]
    ]
    assert Replay(feed, every="1m", counter=["value"]).values == [4, 0, 5]


def test_an_unavailable_value_is_not_carried_forward():
    feed = [
        build_message_at(0, "1"),
        build_message_at(10, "unavailable"),
        build_message_at(200, "2"),
    ]
    assert Replay(feed, every="1m").values == [1, 2]


def test_silence_is_not_filled_for_ever():
    assert Replay([build_message_at(0, "1"), build_message_at(1e9, "2")], every="1m").values == [
        1,
        2,
    ]
    assert (
        get_cases([build_message_at(0, "1"), build_tick(START + 1e9), build_tick(START + 2e9)])
        == MAX_HELD_WINDOWS + 1
    )


def test_spans_go_on_after_the_clock_is_set_back():
    offsets = [0, 60, 120, *range(-6000, -5600, 60)]
    replay = Replay([{"ts": START + s, "v": n} for n, s in enumerate(offsets)], every="1m")
    assert replay.values == [0, 1, 2, 6, 7, 8, 9]


def test_a_backlog_of_unknown_time_is_not_spread_over_the_outage():
    backlog = [build_message(value, at=START + 600, flags=BACKLOG) for value in ("2", "3")]
    feed = [
        build_message_at(5, "1"),
        *backlog,
        build_tick(START + 601),
        build_tick(START + 665),
        build_message_at(700, "4"),
    ]
    replay = Replay(feed, every="1m")
    assert replay.values == [1, 3, 4]
    assert replay.get_column("time") == [f"2027-01-15T08:{n:02}:00Z" for n in (1, 11, 12)]


def test_a_table_without_times_has_no_spans():
    pipeline = Pipeline(build_settings(every="1m"))
    pipeline.process_chunk("x", TableChunk(("v",), [[1.0, 2.0]]))
    assert pipeline.rejections.counts == {"no_time": 2}
    assert "--time" in pipeline.get_notices()[0]


@pytest.mark.parametrize("period", [1, 5])
def test_a_gateway_that_uploads_in_batches_gives_what_a_replay_gives(period):
    records = [{"ts": START + n, "v": n * n % 17} for n in range(0, 120, period)]
    live, sent_count = [], 0
    for second in range(135):
        if second in (15, 30, 47, 60, 75, 90, 105, 120):
            upload = [record for record in records[sent_count:] if record["ts"] < START + second]
            live.append(build_message_at(second, upload))
            sent_count += len(upload)
        if second < 120:
            live.append(build_tick(START + second + 0.5))
    assert Replay(live, every="1s").rows == Replay([records], every="1s").rows


def test_an_upload_after_an_outage_gives_what_a_replay_gives():
    records = [{"ts": START + n, "v": n * n % 17} for n in range(300)]
    live = [build_message_at(n, record) for n, record in enumerate(records[:50])]
    live += [*(build_tick(START + n) for n in range(50, 300)), build_message_at(300, records[50:])]
    assert Replay(live, every="1s").rows == Replay([records], every="1s").rows


def replay_minutes(records, is_live):
    if is_live:
        return Replay(
            [build_message_at(60 * n, record) for n, record in enumerate(records)], every="1m"
        )
    return Replay([build_message(record, at=math.nan) for record in records], every="1m")


@pytest.mark.parametrize("is_live", [True, False])
@pytest.mark.parametrize("index", [10, 19])
def test_one_time_stamp_far_ahead_invents_no_case(is_live, index):
    records = [{"ts": START + 60 * n + 43_200 * (n == index), "v": n} for n in range(20)]
    values = replay_minutes(records, is_live).values
    assert len(values) == 20
    assert values[:9] + values[11:] == [*range(9), *range(11, 20)]


def test_a_long_silence_that_the_next_reading_confirms_is_filled():
    records = [{"ts": START + 60 * n + 43_200 * (n >= 10), "v": n} for n in range(20)]
    assert len(replay_minutes(records, is_live=False).values) == 20 + 720
    assert len(replay_minutes(records, is_live=True).values) == 20  # Its clock was set forward.
