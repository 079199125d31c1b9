"""With joins and future inputs: no lookahead, and results that follow from the journal alone."""

import math
import random
from itertools import batched

import msgspec
import pytest

from streamer.config.limits import Limits
from streamer.config.settings import Settings
from streamer.config.stream import StreamOptions
from streamer.core.errors import InputError
from streamer.pipeline.state import JOINED_SERIES_KEY
from streamer.runtime.pipelines import open_pipeline
from tests.support.feeds import (
    START,
    MemoryCheckpointStore,
    Replay,
    build_message,
    build_tick,
    read_rows,
)
from tests.support.joins import HOUR, build_reading

STEP_COUNT = 240
CUT_HOUR = 200
HORIZON = 3
JOINING = StreamOptions(join=("weather", "door", "plan"), future_inputs=("load",), horizon=HORIZON)
SETTINGS = Settings(
    topics=(("power", JOINING), ("windowed", msgspec.structs.replace(JOINING, every="1h")))
)


def build_feed(alter=lambda topic, stamp_hour, arrival_hour: 0):
    """The power follows the plan and the earlier weather. `alter` gives an offset for a value."""
    generator, feed = random.Random(3), []
    loads, temperatures = ([generator.gauss(0, 1) for _ in range(STEP_COUNT + 9)] for _ in "ab")
    for hour in range(STEP_COUNT):
        now = START + HOUR * hour
        # The weather's clock is two hours ahead, and each point of the plan is revised five times.
        temperature = temperatures[hour + 2] + alter("weather", hour + 2, hour)
        feed.append(build_reading("weather", hour + 2, hour, temp=temperature))
        for due in range(hour + 1, hour + 7):
            load = loads[due] + generator.gauss(0, 0.05) + alter("plan", due, hour)
            feed.append(build_reading("plan", due, hour, load=load))
        feed.append(build_message("ON" if hour % 5 else "OFF", "door", now))
        power = loads[hour] + temperatures[hour - HORIZON]
        feed.append(build_reading("power", hour, kw=power))
        feed += [build_message(power, "windowed", now + 1)] * (hour % 9 < 6)
    return feed


def get_predictions(rows, stream="power"):
    return [row["prediction"] for row in rows if row["stream"] == stream]


@pytest.fixture(scope="module")
def reference():
    return Replay(build_feed(), SETTINGS)


def test_the_model_gains_from_both_kinds_of_input(reference):
    rows = [row for row in reference.rows if row["stream"] == "power"][-60:]
    error = sum(abs(float(row["prediction"]) - float(row["actual"])) for row in rows) / len(rows)
    assert error < 0.5  # Without either input it is at least 0.8.


@pytest.mark.parametrize(
    "alter",
    [
        lambda topic, stamp_hour, _: 3 * (topic == "weather" and stamp_hour > CUT_HOUR),
        lambda topic, _, arrival_hour: 3 * (topic == "plan" and arrival_hour > CUT_HOUR),
    ],
    ids=["stamped later", "arrived later"],
)
@pytest.mark.parametrize("horizons", [(1, HORIZON), ("1h", f"{HORIZON}h")])
def test_no_forecast_depends_on_what_came_after_its_origin(horizons, alter):
    settings = Settings(topics=(("power", msgspec.structs.replace(JOINING, horizon=horizons)),))
    results = [Replay(feed, settings).rows for feed in (build_feed(), build_feed(alter))]
    for horizon, lead in zip(horizons, (1, HORIZON), strict=True):
        expected, actual = (
            get_predictions(row for row in rows if row["horizon"] == str(horizon))
            for rows in results
        )
        later_count = STEP_COUNT - 1 - CUT_HOUR - lead
        assert actual[:-later_count] == expected[:-later_count]
        assert actual[-later_count] != expected[-later_count]


@pytest.mark.parametrize(
    ("batch_size", "restarts", "memory_bytes"), [(1, False, None), (97, True, None), (50, False, 1)]
)
def test_a_live_run_matches_the_replay_of_its_capture(
    reference, tmp_path, batch_size, restarts, memory_bytes
):
    """The live run has ticks, defers new streams, and is restarted or evicts its streams."""
    path, store, feed = tmp_path / "out.csv", MemoryCheckpointStore(), []
    for message in build_feed():
        feed += [build_tick(message.arrival), message] if message.topic == "weather" else [message]
    limits = Limits(memory_bytes=memory_bytes and 300_000)
    settings = msgspec.structs.replace(SETTINGS, predictions=str(path), limits=limits)
    pipeline, evicted_count = open_pipeline(settings, store), 0
    for batch in batched(feed, batch_size, strict=False):
        pipeline.defer_new_streams(True)
        pipeline.process_envelopes(batch)
        evicted_count += pipeline.get_stream_usage().evicted_count
        if restarts:
            store.save(pipeline)
            pipeline.close()
            pipeline = open_pipeline(settings, store)
    pipeline.finish_input()
    assert evicted_count or not memory_bytes
    for stream in ("power", "windowed", "weather"):
        expected = get_predictions(reference.rows, stream)
        assert len(expected) > 200
        assert get_predictions(read_rows(path), stream)[: len(expected)] == expected


def test_damaged_series_are_refused_and_unused_ones_are_dropped():
    store = MemoryCheckpointStore()
    pipeline = open_pipeline(SETTINGS, store)
    pipeline.process_envelopes(build_feed()[:50])
    store.save(pipeline)
    saved = msgspec.msgpack.decode(store.blobs[JOINED_SERIES_KEY])
    store.save(open_pipeline(Settings(defaults=StreamOptions(join=("door",))), store))
    assert [s["stream_key"] for s in msgspec.msgpack.decode(store.get(JOINED_SERIES_KEY))] == [
        "door"
    ]
    for change in ({"capacity": 1}, {"columns": {}}, {"scalars": {"last_index": math.nan}}):
        store.blobs[JOINED_SERIES_KEY] = msgspec.msgpack.encode([saved[0] | change])
        with pytest.raises(InputError, match="damaged"):
            open_pipeline(SETTINGS, store)
