"""False wins, broken segments and the cost of both. `python -m benchmarks.challengers [--speed]`.

Every feed goes through the whole pipeline, whose verdicts are read after each case.
"""

import math
import sys
import time
from contextlib import closing
from typing import Any

import numpy as np
import structlog
from numpy.typing import NDArray

from streamer.config.loading import load_settings
from streamer.files.chunks import TableChunk
from streamer.pipeline.events import Event
from streamer.runtime.pipelines import open_pipeline

CASE_COUNT, FAULT_CASE, SLICE_COUNT = 20_000, 10_000, 25
FAULTS = {
    "an offset of 3 deviations": FAULT_CASE,
    "an offset of 1 deviation": FAULT_CASE,
    "3 times the noise": FAULT_CASE,
    "50% wrong classes, against 10%": FAULT_CASE,
    "an offset of 3 deviations, from the first case": 0,
}
"""In one of the slices, each with the case at which it begins."""
HEALTHY_FEEDS = (
    "equal slices",
    "heavy tails",
    "one slice has 10 times the scale",
    "an offset in every slice",
    "3 times the noise in every slice",
)


def collect_events(columns: dict[str, NDArray[Any]], **flags: Any) -> list[Event]:
    """Return the events of a table of `columns`, whose target is `y`, under the options `flags`."""
    cells = [column.tolist() for column in columns.values()]
    with closing(open_pipeline(load_settings(None, flags | {"target": "y"}, {}))) as pipeline:
        pipeline.process_chunk("feed", TableChunk(tuple(columns), cells))
        return list(pipeline.events)


def find_first_wins(
    feed_count: int, case_count: int, gain: float = 0.0, count: int = 5, shared: float = 1.0
) -> NDArray[np.float64]:
    """Return the case of each of `count` challengers' first win on each feed, or infinity.

    A model's error is `shared` * c + 0.5 * a, where c and a are standard normal and only c is the
    same for all models. That of the first challenger is smaller by the fraction `gain`.
    """
    wins = np.full((feed_count, count), math.inf)
    for seed in range(feed_count):
        random = np.random.default_rng(seed)
        actual, common = random.normal(size=(2, case_count))
        errors = shared * common + 0.5 * random.normal(size=(count + 1, case_count))
        errors[1] *= 1 - gain
        columns = {f"p{index}": actual + error for index, error in enumerate(errors)}
        for event in collect_events(columns | {"y": actual}, prediction=list(columns)):
            if event.kind == "verdict_vs_champion" and event.detail["verdict"] == "better":
                index = int((event.field or "")[1:]) - 1
                wins[seed, index] = min(wins[seed, index], event.case or 0)
    return wins


def find_slice_events(name: str, seed: int) -> list[tuple[int, str]]:
    """Return the case and the value of each slice event on the feed `name`. Slice 0 is at fault."""
    random = np.random.default_rng(seed)
    slices = random.integers(SLICE_COUNT, size=CASE_COUNT)
    is_faulty = np.arange(CASE_COUNT) >= FAULTS.get(name, FAULT_CASE)
    is_faulty &= (slices == 0) | ("every slice" in name)
    actual, errors = random.normal(20, 3, CASE_COUNT), random.normal(size=CASE_COUNT)
    if name == "heavy tails":
        errors = random.standard_t(2, CASE_COUNT)
    if "offset" in name:
        errors += is_faulty * (1 if "1 deviation" in name else 3)
    if "noise" in name:
        errors *= 1 + 2 * is_faulty
    scales = np.where((slices == 0) & ("scale" in name), 10, 1)
    actual, predicted = scales * actual, scales * (actual + errors)
    if "classes" in name:
        actual = actual > 20
        predicted = actual ^ (random.random(CASE_COUNT) < np.where(is_faulty, 0.5, 0.1))
    events = collect_events({"y": actual, "p": predicted, "s": slices}, prediction="p", slice="s")
    return [(e.case or 0, e.detail["value"]) for e in events if e.kind.startswith("slice_")]


def print_verdicts() -> None:
    print("| errors | feeds with a false win | median cases to find a gain of 10% |\n|---|---|---|")
    for name, shared in ("correlated at 0.8", 1.0), ("independent", 0.0):
        false_rate = np.isfinite(find_first_wins(400, 20_000, shared=shared).min(axis=1)).mean()
        delay = np.median(find_first_wins(200, 5000, 0.1, shared=shared)[:, 0])
        print(f"| {name} | {false_rate:.1%} | {delay:,.0f} |")


def print_slices(feed_count: int = 40) -> None:
    print("\n| feed | named | median delay | feeds that name a healthy slice |\n|---|---|---|---|")
    for name in (*FAULTS, *HEALTHY_FEEDS):
        feeds = [find_slice_events(name, seed) for seed in range(feed_count)]
        start = FAULTS.get(name, math.inf)
        delays = [
            next(
                (case - start for case, value in events if value == "0" and case >= start), math.inf
            )
            for events in feeds
        ]
        false_rate = np.mean([any(v != "0" or c < start for c, v in events) for events in feeds])
        found = f"{np.isfinite(delays).mean():.0%} | {np.median(delays):,.0f}"
        print(f"| {name} | {found if name in FAULTS else '|'} | {false_rate:.1%} |")


def print_speed(case_count: int = 100_000) -> None:
    random = np.random.default_rng(0)
    columns = {name: random.normal(size=case_count) for name in ("y", "a", "b", *"012345")}
    columns["s"] = random.integers(SLICE_COUNT, size=case_count)
    variants: dict[str, dict[str, Any]] = {
        "a champion alone": {},
        "five challenger fields": {"prediction": list("012345")},
        "a slice field with 25 values": {"slice": "s"},
        "a Python challenger that does nothing": {
            "challenger": "tests.support.challengers:LastValue"
        },
    }
    print("| options | microseconds a case |\n|---|---|")
    for name, flags in variants.items():
        flags, seconds = {"prediction": "0", "inputs": "a,b"} | flags, []
        for count in (1000, 1000, case_count):  # The first run loads the compiled code.
            start = time.perf_counter()
            collect_events({field: column[:count] for field, column in columns.items()}, **flags)
            seconds.append(time.perf_counter() - start)
        print(f"| {name} | {(seconds[2] - seconds[1]) / (case_count - 1000) * 1e6:.1f} |")


if __name__ == "__main__":
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger("error"))
    if "--speed" in sys.argv:
        print_speed()
    else:
        print_verdicts()
        print_slices()
