import math
import random

import pytest

from tests.support.feeds import Replay


def interleave_devices(field, names, count=400):
    noise = random.Random(0)
    return [
        {field: names[n % len(names)], "v": 10 * (n % len(names)) + noise.random()}
        for n in range(count)
    ]


@pytest.mark.parametrize(
    ("field", "names"),
    [
        ("id", [77, 12]),
        ("deviceId", ["a1", "b2", "c3"]),
        ("line", [1, 2]),
        ("room", ["attic", "cellar"]),
        ("sensor", list(range(60))),
    ],
)
def test_devices_that_alternate_get_no_verdict_until_they_are_keyed(field, names):
    replay = Replay(interleave_devices(field, names), target=["v"])
    (stream,) = replay.summary["streams"]
    assert (stream["verdict"], stream["verdict_vs_mean"]) == ("undecided", "undecided")
    assert stream["decided_at"] is None
    # Sixty devices are detected only once they return, after the first verdict.
    assert all(
        event.case <= len(names) for event in replay.pipeline.events if event.kind == "verdict"
    )
    assert f"--key {field}." in replay.summary["notices"][0]
    keyed = Replay(interleave_devices(field, names), key=field)
    assert (len(keyed.series), keyed.summary["notices"]) == (len(names), [])


@pytest.mark.parametrize(
    "extra",
    [
        lambda n: {"id": n},
        lambda n: {"id": n % 64},
        lambda n: {"id": "old" if n < 100 else "new"},
        lambda n: {"side": ["buy", "sell"][n % 2]},
        lambda n: {"v": n * 7 % 5, "shown": f"{n * 7 % 5} bar"},
        lambda n: {"hour": n % 24, "flag": n % 2},
    ],
)
def test_one_device_is_left_alone(extra):
    records = [{"v": math.sin(n / 30), **extra(n)} for n in range(400)]
    assert Replay(records, target=["v"]).summary["notices"] == []


def test_a_named_input_is_not_taken_for_a_device():
    replay = Replay(interleave_devices("room", ["attic", "cellar"]), target=["v"], inputs=["room"])
    assert replay.summary["notices"] == []


def test_kinds_of_record_with_their_own_fields_are_not_devices():
    records = [
        {"name": "cpu", "load": n} if n % 2 else {"name": "mem", "used": 1e6} for n in range(99)
    ]
    assert Replay(records).summary["notices"] == []


def test_devices_of_different_makes_are_noticed_by_the_target_that_they_share():
    records = interleave_devices("id", [77, 12])
    makes = [{("battery", "wind")[n % 2]: 1, **record} for n, record in enumerate(records)]
    assert "--key id." in Replay(makes).summary["notices"][0]
