import gc
import json
import random
import sys
import tracemalloc
from functools import lru_cache

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamer.config.settings import Settings
from streamer.config.stream import StreamOptions as Options
from streamer.core.rejections import REMEDIES
from streamer.outputs.callbacks import CallbackOutput
from streamer.pipeline.pipeline import Pipeline
from streamer.reporting.summary import summarize_pipeline
from tests.support import sparkplug
from tests.support.feeds import (
    START,
    MemoryCheckpointStore,
    Replay,
    build_message,
    build_settings,
    build_tick,
)

NAMES = st.sampled_from(["v", "y", "p", "p.a", "n", "time", "ts", "date", "bn", "t", "metrics", ""])
LEAVES = (
    st.none()
    | st.booleans()
    | st.floats()
    | st.integers(-(2**63), 2**64 - 1)
    | st.text(max_size=4)
    | st.sampled_from(
        ["ON", "a", "1", 0, 1, 0.5, 9e99, -9e99, 5e-324, START, "09:00", "2027-01-01"]
    )
)
DOCUMENTS = st.recursive(
    LEAVES, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner), max_leaves=8
)
RECORDS = st.dictionaries(NAMES, LEAVES, min_size=2)
LINES = st.lists(st.sampled_from([*'m, =\n\\"1i-.e;\0', "v=1", "9" * 19])).map("".join)
PAYLOADS = (
    st.binary(max_size=30)
    | LINES.map(str.encode)
    | (RECORDS | DOCUMENTS).map(lambda document: json.dumps(document).encode())
    | RECORDS.map(msgspec.msgpack.encode)
    | st.builds(
        sparkplug.encode_metric,
        st.floats() | st.integers(),
        NAMES,
        st.integers(0, 2),
        st.integers(0, 20),
        st.integers(0, 2**53),
    ).map(lambda metric: sparkplug.encode_payload(START, metric))
)
OPTIONS = [
    Options(),
    Options(target=("v",), inputs=("y", "p"), horizon=0, time="ts", timezone="Asia/Tokyo"),
    Options(key="n", counter=("v",), every="10s", missing=("1",)),
    Options(task="classification", every="1ms", time="t"),
    Options(target=("y",), prediction="p"),
    Options(target=("y",), prediction="p", every="10s"),
    Options(target=("y",), prediction="p", id="n"),
    Options(format="msgpack"),
    Options(format="csv", columns=("ts", "v")),
    Options(format="sparkplug"),
]
TOPICS = st.sampled_from(["a", "a", "a", "s/NBIRTH/e", "s/NDATA/e"]) | st.text(max_size=5)
NULLABLE_FIELDS = {
    "core.clock.last_time",
    "observations.trace.cases",
    *(f"pending_forecasts.{n}" for n in ("lower", "upper", "predictions", "probability", "time")),
    "pending_forecasts.rule_predictions.rules",
    "pending_probabilities",
    "slots.collapse.scaled_sums",
    "fields.value",
}
CACHE_TYPE = type(lru_cache(len))
GOOD = [build_message(str(n * n % 7), "the/good/one", START + n) for n in range(20)]


def get_state_arrays(model):
    return model.arrays | {"fields": model.input_map.field_table.get_fields()}


def find_non_finite_fields(arrays, path=""):
    """The names of the parts of a model's state that hold an infinity or a NaN."""
    found = set()
    for name in arrays if isinstance(arrays, dict) else arrays.dtype.names:
        if arrays[name].dtype.names:
            found |= find_non_finite_fields(arrays[name], f"{path}{name}.")
        elif not np.isfinite(arrays[name]).all():
            found.add(path + name)
    return found


@pytest.fixture(scope="module")
def reference_summary():
    return Replay(GOOD).summary["streams"][0]


@pytest.mark.parametrize("options", OPTIONS)
@settings(max_examples=40)
@given(bad=st.lists(st.tuples(TOPICS, PAYLOADS, st.sampled_from([0, 0, 0, 2, 8])), max_size=20))
def test_no_input_raises_spoils_a_figure_or_disturbs_another_stream(
    reference_summary, options, bad
):
    config, store = (
        Settings(defaults=options, topics=(("the/good/one", Options()),)),
        MemoryCheckpointStore(),
    )
    pipeline = Pipeline(config, store)
    pipeline.add_output(CallbackOutput(lambda forecasts: json.dumps(forecasts, allow_nan=False)))
    for n, good in enumerate(GOOD):
        others = [
            build_message(payload, topic, START + n, flags)
            for topic, payload, flags in bad[n : n + 1]
        ]
        pipeline.process_envelopes([*others, good])
    store.save(pipeline)
    pipeline = Pipeline(config, store)
    pipeline.finish_input()
    summary = summarize_pipeline(pipeline)
    assert reference_summary in summary["streams"]
    for entry in pipeline.get_target_models():
        assert find_non_finite_fields(get_state_arrays(entry.model)) <= NULLABLE_FIELDS
    assert all(s["mae"] is not None for s in summary["streams"] if s["scored"])
    assert set(summary["rejected"]) <= set(REMEDIES)
    assert not [reason for _, _, reason in store.aside if "cannot be read" in reason]


@pytest.mark.parametrize("model", ["auto", "classic"])
@pytest.mark.parametrize("horizon", [0, 1, 5])
@pytest.mark.parametrize(
    "extremes", [[0, 5e-324], [0, 5e-324, 0.5, 1e19], [1e-140, 0, 9e99, -9e99, None], [1, 2, 4]]
)
def test_extreme_readings_leave_the_state_finite(model, horizon, extremes):
    pick = random.Random(0).choice
    records = [{"v": pick(extremes), "x": pick(extremes)} for _ in range(200)]
    for entry in Replay(records, model=model, horizon=horizon).pipeline.get_target_models():
        assert find_non_finite_fields(get_state_arrays(entry.model)) <= NULLABLE_FIELDS


@pytest.mark.parametrize(
    ("payload", "reason"),
    [
        (b"1" * (2**20 + 1), "payload_too_large"),
        (b"[" * 500_000, "too_deep"),
        (b'{"a":' * 33 + b"1" + b"}" * 33, "too_deep"),
        ({f"f{n}": n for n in range(1001)}, "too_many_fields"),
        ({"a": list(range(100_000))}, "too_many_fields"),
        ({"x" * 2000: 1}, "name_too_long"),
        ({"x" * 500_000: list(range(900))}, "name_too_long"),
        ({"k": "x" * 2000, "v": 1}, "name_too_long"),
        (b'{"k":' + b"9" * 5000 + b"}", "no_target"),
        (b'{"' + b'\\"' * 400_000, "unparsable"),
        (b"1" * 500_000 + b"x", "unparsable"),
        (b"{" + b"1." * 400_000, "unparsable"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_input_past_a_limit_is_refused(payload, reason):
    replay = Replay([payload], key="k")
    assert (replay.series, replay.rejected) == ({}, {reason: 1})


def test_a_topic_of_labels_is_read_at_the_limit_on_streams():
    feed = [
        (topic, {"id": number, field: number})
        for number in range(5)
        for topic, field in (("model", "p"), ("labels", "y"), ("other", "p"))
    ]
    replay = Replay(feed, limits={"streams": 1}, target=["y"], prediction="p", id="id")
    assert replay.series == {("model", "y"): [0, 1, 2, 3, 4]}
    assert replay.rejected == {"too_many_streams": 5}


def test_streams_past_the_limit_are_refused_and_the_others_go_on():
    feed = [("status", "hello"), *((f"t{n % 3}", "1") for n in range(6))]
    replay = Replay(feed, limits={"streams": 2})
    assert replay.series == {("t0", "value"): [1, 1], ("t1", "value"): [1, 1]}
    assert replay.rejected == {"not_a_number": 1, "too_many_streams": 2}


def test_new_fields_past_the_limit_are_refused_and_the_others_go_on():
    replay = Replay([{"v": n, f"f{n}": 1} for n in range(6)], limits={"fields": 3})
    assert (len(replay.series), replay.series["t", "v"]) == (3, list(range(6)))
    assert replay.rejected == {"too_many_fields": 4}


def clear_bounded_caches():
    """The caches of field names take thousands of messages to fill, and are no leak."""
    for name, module in list(sys.modules.items()):
        if name.startswith("streamer."):
            for member in vars(module).copy().values():
                if type(member) is CACHE_TYPE and member.cache_info().maxsize is not None:
                    member.cache_clear()


class DiscardingStore(MemoryCheckpointStore):
    def save(self, pipeline):
        dict(pipeline.iterate_changes())


@pytest.mark.parametrize(
    "make",
    [
        lambda n: (f"topic/{n}", "1"),
        lambda n: (f"topic/{n}", "hello"),
        lambda n: ("t", {"value": n, f"field{n}": n, "note": f"text {n}"}),
    ],
)
def test_memory_stays_flat_under_churn(make, monkeypatch):
    monkeypatch.setattr("streamer.pipeline.routing.MAX_EXTRA_ROUTES", 100)
    store = DiscardingStore()
    pipeline = Pipeline(
        build_settings({"silent_after": "10s", "fields": 20}, target=["value"], task="regression"),
        store,
    )

    def measure_memory_after(numbers):
        for n in numbers:
            topic, payload = make(n)
            pipeline.process_envelopes(
                [build_message(payload, topic, START + n), build_tick(START + n)]
            )
            store.save(pipeline)
        clear_bounded_caches()
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    measure_memory_after(range(100))
    tracemalloc.start()
    try:
        settled, later = (
            measure_memory_after(range(100, 356)),
            measure_memory_after(range(356, 612)),
        )
    finally:
        tracemalloc.stop()
    assert later - settled < 200_000
