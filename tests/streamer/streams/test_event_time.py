import math
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from engine import GAP, RowBatch, get_owners
from streamer.core.envelope import BACKLOG, RETAINED
from streamer.reporting.snapshot import take_snapshot
from tests.support.feeds import START, Replay, build_message


def build_timed_records(offsets):
    return [{"ts": START + offset, "v": n} for n, offset in enumerate(offsets)]


@pytest.fixture
def gaps(monkeypatch):
    """The target and time of each case that reaches the engine marked as after a gap."""
    marked, run = [], RowBatch.run

    def record_gaps(batch):
        is_marked = batch._cases["flags"][: len(batch)] & GAP != 0
        outcomes = run(batch)
        for owner, time in zip(
            get_owners(outcomes[is_marked]), outcomes["time"][is_marked], strict=True
        ):
            marked.append((owner.target, time - START))
        return outcomes

    monkeypatch.setattr(RowBatch, "run", record_gaps)
    return marked


def test_a_retained_message_is_never_a_case():
    replay = Replay(
        [build_message("1", flags=RETAINED), "2", build_message("2", flags=RETAINED), "2"]
    )
    assert (replay.values, replay.rejected) == ([2, 2], {"retained": 2})


def test_a_backlog_without_times_is_of_unknown_time():
    backlog = [
        build_message(p, at=START + 99, flags=BACKLOG) for p in ("2", {"ts": START, "value": 3})
    ]
    assert Replay(["1", *backlog]).get_column("time") == [
        "2027-01-15T08:00:00Z",
        "",
        "2027-01-15T08:00:00Z",
    ]


def test_a_repeat_is_judged_by_its_target():
    a, b, c = ({"ts": START, "v": 1, "gateway": gateway} for gateway in "abc")
    replay = Replay([a, a, b, c, a | {"v": 2}])
    assert (replay.values, replay.rejected) == ([1, 2], {"repeat": 3})


def test_an_unreadable_time_on_a_timed_stream_is_rejected():
    replay = Replay([*build_timed_records([0, 10]), {"ts": "yesterday", "v": 9}])
    assert (replay.values, replay.rejected) == ([0, 1], {"bad_time": 1})


def test_one_wrong_time_stamp_in_a_regular_feed_costs_no_reading():
    assert Replay(build_timed_records([0, 10, 20, 30, 43_200, 50, 60])).values == list(range(7))


def test_a_long_run_sent_again_is_no_jump_of_the_clock():
    feed = build_timed_records(range(200))
    replay = Replay(feed[:150] + feed[20:])
    assert (replay.values, replay.rejected) == (list(range(200)), {"repeat": 130})


def test_late_messages_are_dropped():
    replay = Replay(build_timed_records([0, 10, 50, 20, 60, 30, 40, 45, 70]))
    assert (replay.values, replay.rejected) == ([0, 1, 2, 4, 8], {"late": 4})


def test_a_clock_that_jumps_forward_costs_nothing():
    assert Replay(build_timed_records([0, 10, 20, 1e8, 1e8 + 10])).values == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("back", [55, 100, 3600, 1e8])
def test_a_clock_that_jumps_back_costs_at_most_three(back):
    offsets = [10 * n - (back if n >= 20 else 0) for n in range(40)]
    assert Replay(build_timed_records(offsets)).values == [*range(20), *range(23, 40)]


def test_one_reading_from_the_future_does_not_block_the_rest():
    assert Replay(build_timed_records([0, 2e9, 20, 30, 40, 50, 60])).values == [0, 1, 5, 6]


@pytest.mark.parametrize(
    ("zone", "minutes", "lost"), [("UTC", 5, 3), ("Europe/Rome", 5, 0), ("Europe/Rome", 60, 0)]
)
def test_the_end_of_summer_time(zone, minutes, lost):
    start = datetime.fromisoformat("2026-10-24T20:00Z")
    moments = [start + timedelta(minutes=minutes * n) for n in range(100)]
    local = [f"{moment.astimezone(ZoneInfo('Europe/Rome')):%F %T}" for moment in moments]
    replay = Replay([{"time": time, "v": n} for n, time in enumerate(local)], timezone=zone)
    assert len(replay.values) == 100 - lost
    if not lost:
        assert [*map(datetime.fromisoformat, replay.get_column("time"))] == moments


@pytest.mark.parametrize("values", [[35, 12, 12, 9], ["fast", "slow"] * 2, ["09:00"] * 4])
def test_a_field_named_like_a_time_may_be_none(values):
    replay = Replay([{"Time": value, "v": 1} for value in values], target=["v"])
    assert replay.get_column("time") == [f"2027-01-15T08:00:{n}0Z" for n in range(4)]


def test_an_uptime_does_not_turn_into_a_time_but_a_clock_that_is_set_does():
    uptime = Replay([{"ts": ts, "v": 1} for ts in (6e8, 6.2e8, 6.4e8, 6.6e8)], target=["v"])
    assert uptime.get_column("time")[-1] == "2027-01-15T08:00:30Z"
    clock = Replay([{"ts": ts, "v": 1} for ts in (3, 13, START + 500)])
    assert clock.get_column("time")[-1] == "2027-01-15T08:08:20Z"
    assert [entry.target for entry in clock.pipeline.get_target_models()] == ["v"]


def test_date_and_time_in_two_fields():
    replay = Replay([{"date": "2027-02-03", "time": "04:05:06", "v": 1}])
    assert replay.get_column("time") == ["2027-02-03T04:05:06Z"]


def test_a_named_time_that_cannot_be_read_is_counted():
    replay = Replay([{"at": 5, "v": 1}, {"at": "noon", "v": 2}, {"at": 6, "v": 3}], time="at")
    assert (replay.values, replay.rejected) == ([1, 3], {"bad_time": 1})


def test_a_named_time_that_is_absent_is_noticed():
    (notice,) = Replay([{"v": 1}], time="at").summary["notices"]
    assert "no field at" in notice


def test_the_case_after_a_gap_is_scored_and_marked(gaps):
    replay = Replay(build_timed_records([0, 10, 20, 30, 60, 9000, 9010]))
    assert replay.summary["streams"][0]["scored"] == 6
    assert gaps == [("v", 9000)]


def test_a_gap_in_arrivals_counts_but_jitter_does_not(gaps):
    Replay([build_message("1", at=START + at) for at in (0, 0.01, 0.02, 0.03, 2, 2.01, 600)])
    assert gaps == [("value", 600)]


def test_each_target_has_its_own_gaps(gaps):
    records = [{"ts": START + n, "a": n, "b": None if 20 <= n < 70 else n} for n in range(80)]
    Replay(records)
    assert gaps == [("b", 70)]


def test_a_field_that_is_always_rare_has_its_own_interval_and_no_gaps(gaps):
    replay = Replay([{"ts": START + n, "a": n} | ({} if n % 50 else {"b": n}) for n in range(300)])
    assert gaps == []
    assert take_snapshot(replay.pipeline).models.case_intervals.tolist() == [1, 50]


def test_a_message_without_a_target_does_not_make_readings_late():
    records = [{"ts": START, "v": 1}, {"ts": START + 99, "note": 5}, {"ts": START + 10, "v": 2}]
    assert Replay(records, target=["v"]).values == [1, 2]


def test_the_mean_interval_follows_a_new_rate():
    pipeline = Replay(build_timed_records([*range(50), *range(60, 9000, 60)])).pipeline
    assert math.isclose(take_snapshot(pipeline).models.case_intervals[0], 60, rel_tol=0.01)


def test_a_reading_is_late_only_after_a_later_one_of_its_own_target():
    stamps = [("a", 100), ("b", 40), ("a", 110), ("b", 50), ("b", 45), ("a", 105), ("b", 120)]
    records = [{"ts": START + offset, name: offset} for name, offset in [*stamps, ("a", 108)]]
    replay = Replay(records)
    assert replay.series == {("t", "a"): [100, 110], ("t", "b"): [40, 50, 120]}
    assert replay.rejected == {"late": 3}


def test_one_sensors_reading_from_the_future_does_not_hold_the_spans_open():
    records = [{"ts": START + 1e8, "a": 1}, *({"ts": START + 10 * n, "b": n} for n in range(9))]
    assert Replay(records, every="10s").series["t", "b"][-6:] == [3, 4, 5, 6, 7, 8]
