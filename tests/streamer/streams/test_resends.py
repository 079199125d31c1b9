"""Each reading is scored exactly once, however it is delivered."""

import random
from itertools import accumulate

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.feeds import START, Replay, build_message


def build_walk(count, seed=0, period=10):
    rng = random.Random(seed)
    values = accumulate(rng.gauss(0, 1) for _ in range(count))
    return [{"ts": START + period * n, "v": value} for n, value in enumerate(values)]


def build_switch(count, period=10):
    rng = random.Random(0)
    flips = accumulate(rng.random() < 0.1 for _ in range(count))
    return [{"ts": int(START + period * n), "v": flip % 2 == 0} for n, flip in enumerate(flips)]


def build_irregular(count):
    rng = random.Random(0)
    times = accumulate(rng.expovariate(0.1) for _ in range(count))
    return [
        {"ts": START + time, "v": rng.choice([None, 1, 2, 3]), "w": n % 7}
        for n, time in enumerate(times)
    ]


def replay(messages, **options):
    return Replay(messages, model="classic", **options)


FEEDS = {"walk": build_walk(900), "switch": build_switch(900), "irregular": build_irregular(900)}
OPTIONS = [{}, {"every": "30s"}]


@pytest.mark.parametrize("name", FEEDS)
@pytest.mark.parametrize("options", OPTIONS, ids=str)
@settings(max_examples=25)
@given(data=st.data())
def test_resending_any_part_in_any_batches_changes_no_score(name, options, data):
    feed, delivered, sent_count = FEEDS[name], [], 0
    for end in sorted(data.draw(st.lists(st.integers(1, len(feed)), min_size=1, max_size=6))):
        delivered += feed[sent_count:end]
        sent_count, first = end, data.draw(st.integers(0, end - 1))
        resent = feed[first : data.draw(st.integers(first + 1, end)) : data.draw(st.integers(1, 3))]
        size = data.draw(st.sampled_from([1, 7, 1000]))
        delivered += [resent[start : start + size] for start in range(0, len(resent), size)]
    found, expected = replay(delivered + feed[sent_count:], **options), replay(feed, **options)
    assert found.rows == expected.rows
    assert found.summary["streams"] == expected.summary["streams"]


@pytest.mark.parametrize("first", [0, 1, 3000, 11_000])
def test_a_resend_longer_than_any_memory_is_not_scored(first):
    feed = build_walk(12_010)
    found = replay([feed[n : n + 500] for n in range(0, 12_000, 500)] + feed[first:])
    assert found.values == [record["v"] for record in feed]


@pytest.mark.parametrize("missing", [range(5, 6), range(10, 30), range(10)])
def test_a_completed_batch_scores_no_reading_twice(missing):
    feed = build_walk(120)
    first_copy = [record for n, record in enumerate(feed[:100]) if n not in missing]
    values = replay([first_copy, feed[:100], *feed[100:]]).values
    assert len(values) == len(set(values)) >= 120 - len(missing)


@pytest.mark.parametrize("extra", ["rssi", "quality"])
@pytest.mark.parametrize("size", [1, 20])
def test_copies_from_several_gateways_are_scored_once(extra, size):
    feed, rng = build_walk(200), random.Random(1)
    copies = [
        [record | {extra: rng.randrange(1000)} for record in feed[start : start + size]]
        for start in range(0, len(feed), size)
        for _ in range(3)
    ]
    values = replay([[feed[0] | {"ts": START - n, "v": n} for n in (30, 20, 10)], *copies]).series
    assert values["t", "v"][3:] == [record["v"] for record in feed]


def test_a_whole_second_clock_keeps_the_readings_between_its_ticks():
    feed = build_switch(3000, period=0.1)
    first_flip = next(n for n in range(1, 3000) if n % 10 and feed[n]["v"] != feed[n - 1]["v"])
    # Until a value changes within one second, equal readings cannot be told from copies.
    assert replay(feed).summary["streams"][0]["cases"] >= 3000 - first_flip


def test_a_constant_field_under_a_coarse_clock_keeps_its_readings():
    feed = [r | {"ts": int(r["ts"]), "battery": 90} for r in build_walk(500, period=0.1)]
    assert [entry["cases"] for entry in replay(feed).summary["streams"]] == [500, 500]


@pytest.mark.parametrize("resolution", [1, 86_400])
def test_a_resend_under_a_coarse_clock_is_not_scored(resolution):
    feed = [r | {"ts": r["ts"] // resolution * resolution} for r in build_walk(400, period=0.1)]
    found = replay(feed[:205] + feed[202:305] + feed[250:])
    assert found.values == [record["v"] for record in feed]


def test_a_resent_switch_under_a_coarse_clock_is_not_scored():
    feed = build_switch(600, period=0.1)
    assert replay(feed[:305] + feed[200:]).rows == replay(feed).rows


@pytest.mark.parametrize("back", [600, 3600, 36_000, 3605])
def test_a_clock_that_is_set_back_into_a_long_history_loses_few_readings(back):
    feed = build_walk(6000)
    feed[5000:] = [record | {"ts": record["ts"] - back} for record in feed[5000:]]
    assert len(replay(feed).values) >= 6000 - 8


def test_a_meter_that_reads_zero_for_a_while_has_no_false_increment():
    totals = [1144, 1144.5, 0, 0, 0, 1444.5, 1445, 900, 0, 1446]
    messages = [build_message({"kwh": total}) for total in totals]
    assert replay(messages, counter=["kwh"]).values == [0.5, 0, 0, 300, 0.5, 1]


def test_a_meter_that_was_reset_passes_its_old_total_in_ordinary_steps():
    totals = [2, 4, 0, 2, 3, 5, 7]
    assert replay([{"kwh": total} for total in totals], counter=["kwh"]).values == [2, 2, 1, 2, 2]
