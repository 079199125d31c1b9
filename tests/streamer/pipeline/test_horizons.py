"""Several horizons and durations, through the whole pipeline."""

import numpy as np
import pytest

from engine.limits import MAX_SCORED_PER_DURATION
from streamer.core.envelope import BACKLOG
from streamer.core.timestamps import format_time
from streamer.outputs.callbacks import CallbackOutput
from streamer.pipeline.pipeline import Pipeline
from streamer.reporting.exposition import render_exposition
from streamer.reporting.history_view import HistoryView
from streamer.reporting.metrics import build_model_metrics
from streamer.reporting.snapshot import take_snapshot
from streamer.reporting.summary import summarize_pipeline
from streamer.reporting.views import find_page, render_page
from tests.support.feeds import (
    START,
    MemoryCheckpointStore,
    Replay,
    build_envelopes,
    build_message,
    build_settings,
)
from tests.support.models import generate_wave

HOURLY = START + 3600.0 * np.arange(600)
IRREGULAR = START + np.cumsum(np.random.default_rng(1).exponential(1500, 600).round() + 1)
KINDS = {
    "auto": {},
    "classic": {"model": "classic"},
    "classes": {"task": "classification"},
    "diagnostics": {"control": True, "importance": True, "ensemble": 3},
}


def build_messages(times, values=None):
    values = generate_wave(len(times)) if values is None else values
    noise = np.random.default_rng(2).normal(size=len(times))
    rows = zip(times.tolist(), values.tolist(), noise.tolist(), strict=True)
    return [{"time": time, "y": y, "x": x} for time, y, x in rows]


def get_rows(replay, horizon):
    return [row for row in replay.rows if row["horizon"] == str(horizon)]


def run_pipeline(messages, store=None, batch_size=10_000, **options):
    pipeline, forecasts = Pipeline(build_settings(target=["y"], **options), store), []
    pipeline.add_output(CallbackOutput(forecasts.extend))
    envelopes = build_envelopes(messages)
    for start in range(0, len(envelopes), batch_size):
        pipeline.process_envelopes(envelopes[start : start + batch_size])
    if store:
        store.save(pipeline)
    return summarize_pipeline(pipeline)["streams"], forecasts


def test_each_horizon_has_its_own_entry_rows_and_baseline():
    values = generate_wave(600)
    replay = Replay(build_messages(HOURLY), target=["y"], horizon="24,1,6")
    assert [entry["horizon"] for entry in replay.summary["streams"]] == [1, 6, 24]
    for entry in replay.summary["streams"]:
        horizon, rows = entry["horizon"], get_rows(replay, entry["horizon"])
        assert [int(row["case"]) for row in rows] == list(range(600))
        assert [float(row["baseline"]) for row in rows[horizon:]] == values[:-horizon].tolist()
        errors = [abs(float(row["prediction"]) - float(row["actual"])) for row in rows[horizon:]]
        assert (entry["scored"], entry["mae"]) == (600 - horizon, pytest.approx(np.mean(errors)))
    assert replay.summary["streams"][1]["relative_mae"] < 0.4


def test_the_path_is_scored_as_it_was_published():
    messages = build_messages(HOURLY)
    _, forecasts = run_pipeline(messages, horizon="1,6,3h")
    rows = Replay(messages, target=["y"], horizon="1,6,3h").rows
    scored = {(row["horizon"], row["time"]): row for row in rows}
    assert len(forecasts) == 600
    for forecast in forecasts[10:-6]:
        assert [point["horizon"] for point in forecast["path"]] == [1, 6, "3h"]
        assert forecast["prediction"] == forecast["path"][0]["prediction"]
        for point in forecast["path"]:
            row = scored[str(point["horizon"]), point["time"]]
            for name in ("prediction", "lower", "upper"):
                assert float(row[name]) == point[name]


def test_on_a_regular_feed_a_duration_has_the_baselines_of_its_cases():
    in_cases, timed = run_pipeline(build_messages(HOURLY), horizon="6,6h")[0]
    for key in ("scored", "baseline_mae", "mean_mae", "verdict", "best_baseline"):
        assert timed[key] == in_cases[key]
    assert timed["mae"] == pytest.approx(in_cases["mae"], rel=0.15)


@pytest.mark.parametrize("horizon", ["1h", "1,1h"])
def test_a_duration_is_scored_against_the_value_in_force(horizon):
    times = START + np.array([0.0, 600, 3600, 4000, 20_000, 20_100])
    messages = build_messages(times, np.array([10.0, 11, 12, 13, 14, 15]))
    rows = get_rows(Replay(messages, target=["y"], horizon=horizon), "1h")
    scored = [(r["time"], r["case"], r["actual"], r["baseline"]) for r in rows if r["prediction"]]
    assert scored == [
        (format_time(START + 3600), "2", "12.0", "10.0"),
        (format_time(START + 4200), "3", "13.0", "11.0"),
        (format_time(START + 7200), "3", "13.0", "12.0"),
        (format_time(START + 7600), "3", "13.0", "13.0"),
    ]


@pytest.mark.parametrize(("jitter", "drift"), [(1.0, 0.0), (0.0, 0.4), (20.0, -0.4)])
def test_jitter_and_clock_drift_do_not_shift_a_duration_by_a_case(jitter, drift):
    offsets = np.random.default_rng(0).uniform(-jitter, jitter, 600) + drift * np.arange(600)
    summary, _ = run_pipeline(build_messages(HOURLY + offsets), horizon="1,6,1h,6h")
    for in_cases, timed in zip(summary[:2], summary[2:], strict=True):
        assert timed["baseline_mae"] == pytest.approx(in_cases["baseline_mae"], rel=0.02)
        assert timed["mae"] == pytest.approx(in_cases["mae"], rel=0.15)


def test_an_exact_feed_gets_no_allowance_for_jitter():
    (entry,), _ = run_pipeline(build_messages(HOURLY), horizon="59m")
    assert entry["baseline_mae"] == 0


def test_a_long_duration_on_a_fast_feed_is_published_for_every_case_in_bounded_memory():
    times = START + np.arange(5000.0)
    (entry,), forecasts = run_pipeline(build_messages(times), horizon="20m")
    assert len(forecasts) == 5000
    assert forecasts[-1]["time"] == format_time(times[-1] + 1200)
    assert entry["scored"] == MAX_SCORED_PER_DURATION * (5000 - 1200) // 1200


@pytest.mark.parametrize("kind", KINDS)
def test_no_forecast_depends_on_a_later_record(kind):
    values, options = generate_wave(600).round(), {"horizon": "2h,9h", **KINDS[kind]}
    messages, cut = build_messages(IRREGULAR, values), 400
    other_times = np.r_[IRREGULAR[:cut], IRREGULAR[cut - 1] + 7 * np.arange(1, 201)]
    others = build_messages(other_times, np.r_[values[:cut], values[::-1][:200]])
    first, second = (run_pipeline(feed, **options)[1] for feed in (messages, others))
    assert first[:cut] == second[:cut]
    assert first[cut:] != second[cut:]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("horizon", ["1,5,2h", "30m,9h"])
def test_batch_cuts_and_restarts_change_nothing(kind, horizon):
    messages = build_messages(IRREGULAR, generate_wave(600).round())
    options, store = {"horizon": horizon, **KINDS[kind]}, MemoryCheckpointStore()
    expected_summary, expected = run_pipeline(messages, **options)
    forecasts = []
    for start in range(0, 600, 150):
        summary, part = run_pipeline(messages[start : start + 150], store, 7, **options)
        forecasts += part
    assert (summary, forecasts) == (expected_summary, expected)


def test_a_clock_reset_discards_the_forecasts_of_the_old_clock():
    times = np.r_[HOURLY[:300], HOURLY[:300] - 400 * 86400]
    messages = build_messages(times, np.r_[generate_wave(300), generate_wave(300, seed=1)])
    (entry,), _ = run_pipeline(messages, horizon="6h")
    assert entry["scored"] == entry["cases"] - 2 * 6


def test_a_changed_list_keeps_the_horizons_that_remain():
    messages, store = build_messages(HOURLY), MemoryCheckpointStore()
    run_pipeline(messages[:400], store, horizon="1,6,12")
    summary, _ = run_pipeline(messages[400:], store, horizon="1,3,12")
    assert [(e["horizon"], e["scored"]) for e in summary] == [(1, 599), (3, 197), (12, 588)]


def test_a_removed_horizon_is_quarantined():
    messages, store = build_messages(HOURLY), MemoryCheckpointStore()
    run_pipeline(messages[:20], store, horizon="1,6,1h")
    run_pipeline(messages[20:30], store, horizon="1,3,6,60m")
    assert store.aside == []
    run_pipeline(messages[30:40], store, horizon="1,60m")
    ((_, _, reason),) = store.aside
    assert reason == "a change of horizon ends its y at the horizon 3,6"


def test_only_a_feed_that_never_has_times_is_told_so():
    live = [build_message(n, at=START + n, flags=BACKLOG * (n > 5)) for n in range(9)]
    assert Replay(live, horizon="1h").summary["notices"] == []
    untimed = [build_message(n, at=np.nan) for n in range(9)]
    assert "t has no times" in Replay(untimed, horizon="1h").summary["notices"][0]


def test_without_a_history_a_further_horizon_has_the_readings_and_the_network_of_the_first():
    pipeline = Replay(build_messages(HOURLY), target=["y"], horizon="1,6").pipeline
    assert pipeline.history is None
    pages = [find_page(pipeline, "t", "y", horizon) for horizon in ("1", "6")]
    first, head = (render_page(pipeline, *page, None) for page in pages)
    assert head["history"] == first["history"] is not None
    assert head["update_ratio"][0] == first["update_ratio"][0] > 0
    group, model = pages[1]
    table = HistoryView(pipeline, group.stream, model).read_range(-np.inf, np.inf, [])["model"]
    assert table["actual"]["value"] == pytest.approx(generate_wave(600)[-128:], rel=1e-5)
    assert np.isnan(table["prediction"]).all()


def test_a_fault_is_reported_once_for_all_horizons():
    values = generate_wave(2500)
    values[2000:] += np.random.default_rng(0).normal(0, 5, 500)
    messages = build_messages(START + 60.0 * np.arange(2500), values)
    replay = Replay(messages, target=["y"], horizon="1..8")
    (drift,) = (event for event in replay.pipeline.events if event.kind == "drift")
    assert drift.detail["horizon"] == 1
    anomaly = next(e for e in replay.pipeline.events if e.kind == "anomaly" and e.field == "y")
    assert anomaly.time == START + 60 * anomaly.case


@pytest.mark.parametrize(("horizon", "labels"), [("6", [""]), ("6,1h", ['"6"', '"1h"'])])
def test_metrics_have_a_horizon_label_where_there_are_several(horizon, labels):
    replay = Replay(build_messages(HOURLY), target=["y"], horizon=horizon)
    text = b"".join(render_exposition(build_model_metrics(take_snapshot(replay.pipeline).models)))
    lines = [line for line in text.decode().split("\n") if line.startswith("streamer_cases_total")]
    assert [line.partition("horizon=")[2].partition("}")[0] for line in lines] == labels


def test_a_random_walk_is_not_better_at_any_duration():
    random = np.random.default_rng(3)
    times = START + np.cumsum(random.exponential(60, 20_000) ** 1.5 / 8 + 1)
    messages = build_messages(times, np.cumsum(random.normal(size=20_000)))
    summary, _ = run_pipeline(messages, horizon="1m,10m,1h,6h")
    assert "better" not in [entry["verdict"] for entry in summary]
    for entry in summary:
        assert 0.85 < entry["coverage"] < 0.97


@pytest.mark.parametrize(
    ("horizon", "jitter", "is_reported"),
    [("5m", 0, True), ("10m", 1, False), ("10m", 0, False), ("20m", 1, False), (1, 1, False)],
)
def test_a_duration_that_ends_before_the_next_reading_is_reported(horizon, jitter, is_reported):
    times = START + 600 * np.arange(40) + jitter * np.random.default_rng(0).random(40)
    records = [{"time": time, "level": n * n % 17} for n, time in enumerate(times.tolist())]
    notices = Replay(records, horizon=horizon).summary["notices"]
    assert [f"further apart than the horizon {horizon}." in n for n in notices] == [
        True
    ] * is_reported
