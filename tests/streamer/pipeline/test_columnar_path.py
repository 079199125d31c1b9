"""Python must run for each batch and each new shape, not for each record."""

import sys

import pytest

from streamer.pipeline.pipeline import Pipeline
from tests.support.feeds import START, build_message, build_settings

FEEDS = {
    "one shape": (lambda n: ("t", {"ts": START + n, "v": n % 7, "x": 0.5}), {}),
    "mixed shapes": (lambda n: ("t", {"v": n % 7, f"x{n % 5}": {"deep": n}}), {"target": ["v"]}),
    "text": (lambda n: ("t", {"v": n % 7, "status": f"s{n // 100 % 3}", "on": "ON"}), {}),
    "many streams": (lambda n: (f"t{n % 50}", {"ts": 1000 * (START + n), "v": n % 7}), {}),
    "keyed": (lambda n: ("t", {"k": n % 50, "v": n % 7}), {"key": "k"}),
    "windows": (lambda n: ("t", {"ts": START + n, "v": n}), {"every": "2s", "counter": ["v"]}),
    "empty cells": (lambda n: ("t", {"v": n % 7, "w": n if n % 2 else None}), {}),
    "joins": (
        lambda n: (f"t{n % 2}", {"ts": START + n + 9 * (n % 2), f"v{n % 2}": n % 7}),
        {"join": ["t1"], "future_inputs": ["v1"]},
    ),
}


def count_python_calls(pipeline, envelopes):
    call_count = 0

    def count_call(_frame, event, _argument):
        nonlocal call_count
        call_count += event == "call"

    sys.setprofile(count_call)
    try:
        pipeline.process_envelopes(envelopes)
    finally:
        sys.setprofile(None)
    return call_count


@pytest.mark.parametrize("name", FEEDS)
def test_a_batch_takes_far_fewer_python_calls_than_it_has_records(name):
    build_record, options = FEEDS[name]
    envelopes = [build_message(*reversed(build_record(n))) for n in range(20_000)]
    pipeline = Pipeline(build_settings(**options))
    pipeline.process_envelopes(envelopes[:16_000])  # until each stream has its verdict events
    assert count_python_calls(pipeline, envelopes[16_000:]) < 4000 / 4
