import math
import random
from itertools import accumulate

import pytest

from streamer.core.envelope import BACKLOG
from streamer.pipeline.pipeline import Pipeline
from streamer.reporting.conditions import list_concerns
from streamer.reporting.snapshot import take_snapshot
from tests.support.feeds import START, MemoryCheckpointStore, build_message, build_settings

HOUR, DAY, HOLD_SECONDS = 3600, 86_400, 300


def build_messages(times, **options):
    return [build_message(str(n % 2), at=START + time, **options) for n, time in enumerate(times)]


def get_timeout(pipeline):
    groups = pipeline.get_model_groups()
    return groups[0].stream.silence_timeout if groups else math.nan


def learn_timeout(messages, **options):
    pipeline = Pipeline(build_settings(**options))
    pipeline.process_envelopes(messages)
    return get_timeout(pipeline)


def list_alerted_gaps(messages, **options):
    """Return each gap before one of `messages` that outlasts the timeout and the alert's hold."""
    pipeline, gaps, previous_time = Pipeline(build_settings(**options)), [], math.nan
    for message in messages:
        if message.arrival - previous_time > get_timeout(pipeline) + HOLD_SECONDS:
            gaps.append(message.arrival - previous_time)
        pipeline.process_envelopes([message])
        previous_time = message.arrival
    return gaps


def draw_office_times(seed, mean_gap):
    """Changes during working hours, for three weeks from a Friday."""
    draw = random.Random(seed).expovariate
    times = accumulate(draw(1 / mean_gap) for _ in range(int(21 * DAY / mean_gap)))
    return [t for t in times if 9 * HOUR < t % DAY < 17 * HOUR and t // DAY % 7 not in (1, 2)]


@pytest.mark.parametrize(
    ("period", "count", "expected"), [(0.01, 60, 60), (1, 20, 60), (60, 5, 600), (DAY, 5, 10 * DAY)]
)
def test_a_periodic_stream_is_silent_after_ten_periods(period, count, expected):
    messages = build_messages([period * n for n in range(count)])
    assert learn_timeout(messages) == learn_timeout(messages, every="5m") == expected


@pytest.mark.parametrize("every", [None, "5m"])
@pytest.mark.parametrize(("seed", "mean_gap"), [(0, 300), (1, 1800), (2, 1800), (3, 4 * HOUR)])
def test_nights_and_weekends_of_a_stream_that_publishes_on_change_are_no_silence(
    seed, mean_gap, every
):
    assert list_alerted_gaps(build_messages(draw_office_times(seed, mean_gap)), every=every) == []


def test_a_stream_that_publishes_on_change_is_silent_in_the_end():
    times = [time for time in draw_office_times(0, 300) if 3 * DAY < time < 7 * DAY]
    assert 4 * DAY <= learn_timeout(build_messages(times)) < 7 * DAY


def test_an_irregular_stream_without_idle_periods_gets_a_short_timeout_after_a_day():
    draw = random.Random(0).expovariate
    messages = build_messages(accumulate(draw(1 / 60) for _ in range(1600)))
    assert learn_timeout(messages[:1000]) == 4 * DAY
    assert HOUR < learn_timeout(messages) < 2 * HOUR


def test_a_burst_gives_no_timeout():
    assert math.isnan(learn_timeout(build_messages([0.2 * n for n in range(12)])))


def test_an_outage_is_learned_only_when_it_recurs_and_is_forgotten_later():
    day = [60] * 500 + [3 * HOUR]
    assert list_alerted_gaps(build_messages(accumulate(3 * day))) == [3 * HOUR] * 2
    assert learn_timeout(build_messages(accumulate(2 * day + [60] * 12_000))) == 600


def test_the_pause_between_uploads_is_learned_from_arrivals():
    messages = [
        build_message({"time": START + n * 10, "v": n % 7}, at=START + 1800 * (n // 180 + 1))
        for n in range(1200)
    ]
    assert len(list_alerted_gaps(messages)) <= 2
    assert learn_timeout(messages) >= 2 * 1800


def test_the_daemons_own_outages_are_not_learned_from_a_backlog():
    messages = []
    for start in range(0, 3 * DAY, DAY):
        messages += build_messages([start] * 5, flags=BACKLOG)
        messages += build_messages(range(start + 60, start + HOUR, 60))
    assert learn_timeout(messages) == 600


def test_the_timeout_survives_a_restart_and_decides_the_page_concern():
    store, messages = MemoryCheckpointStore(), build_messages(range(0, 600, 60))
    pipeline = Pipeline(build_settings(), store)
    pipeline.process_envelopes(messages)
    store.save(pipeline)
    restarted = Pipeline(build_settings(), store)
    restarted.load_streams()
    models, last_time = take_snapshot(restarted).models, messages[-1].arrival
    assert [list_concerns(models, last_time + delay) for delay in (599, 601)] == [
        [[]],
        [["silent"]],
    ]
