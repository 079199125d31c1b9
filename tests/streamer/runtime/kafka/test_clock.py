import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from streamer.core.envelope import TICK, Envelope
from streamer.runtime.kafka.clock import PartitionClock

START = 1_800_000_000


def insert_ticks(clock, times, now=START):
    envelopes = [Envelope("", "t", time, 0, b"") for time in times]
    return clock.insert_ticks(envelopes, np.array(times, float), 10, now)


def describe_envelopes(envelopes):
    return [f"{'tick ' * (e.flags == TICK)}{e.arrival - START:g}" for e in envelopes]


def test_a_tick_comes_before_the_first_record_that_reaches_it():
    merged = insert_ticks(PartitionClock(), [START + offset for offset in (3, 9, 10, 8, 31)])
    assert describe_envelopes(merged) == [
        "3",
        "9",
        "tick 10",
        "10",
        "8",
        "tick 20",
        "tick 30",
        "31",
    ]


@given(st.lists(st.tuples(st.sampled_from([0, 1, 7, 30, 5000]), st.booleans()), min_size=1))
def test_batch_cuts_and_idle_ticks_change_nothing(steps):
    times = (START + np.cumsum([gap for gap, _ in steps])).tolist()
    clock, live = PartitionClock(), []
    for time, (_, waits) in zip(times, steps, strict=True):
        live += clock.take_idle_ticks(10, time) if waits else []
        assert not clock.is_late(time)
        live += insert_ticks(clock, [time], now=time)
    assert live == insert_ticks(PartitionClock(), times)


def test_a_record_behind_an_idle_tick_is_late():
    insert_ticks(clock := PartitionClock(), [START])
    assert describe_envelopes(clock.take_idle_ticks(10, START + 21)) == ["tick 10"]
    assert (clock.is_late(START + 9), clock.is_late(START + 10)) == (True, False)


def test_old_records_give_no_idle_ticks():
    insert_ticks(clock := PartitionClock(), [START - 200_000])
    assert clock.take_idle_ticks(10, START + 1000) == []


def test_a_long_gap_takes_few_ticks():
    assert len(insert_ticks(PartitionClock(), [0, START])) < 1200
