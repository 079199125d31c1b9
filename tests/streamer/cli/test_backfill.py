"""`replay --state --stream --rename`, and the live feed that continues its streams."""

import json
import math
import random
import re
from pathlib import Path
from time import time as get_time

import pytest
import structlog
from click.testing import CliRunner

from streamer.cli.main import main
from streamer.config.loading import load_settings
from streamer.core.envelope import BACKLOG
from streamer.core.timestamps import format_time
from streamer.reporting.summary import summarize_pipeline
from streamer.runtime.saved_state import open_saved_pipeline
from tests.support.daemons import DaemonThread
from tests.support.feeds import build_message, read_rows
from tests.support.programs import wait_until
from tests.support.transports import send_messages

PAST = 1_699_999_200  # On the hour, and before the time at which any test runs.
TIMES = [PAST + 60 * n for n in range(30)]
ENTITIES = ("sensor.power", "sensor.hall")
HOME_ASSISTANT = ("--stream", "ha/{domain}/{object_id}/state", "--rename", "state=value")
POWER = "ha/sensor/power/state"


@pytest.fixture(autouse=True)
def _isolate_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("logging.basicConfig", lambda **_: None)
    yield
    structlog.reset_defaults()


def run_replay(text, *arguments):
    Path("export").write_text(text, encoding="utf-8")
    return CliRunner().invoke(main, ["replay", "export", "--json", *map(str, arguments)])


def summarize_replay(text, *arguments):
    result = run_replay(text, *arguments)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def count_cases(summary):
    return {(entry["stream"], entry["target"]): entry["cases"] for entry in summary["streams"]}


def continue_live(messages, config=None, **flags):
    settings = load_settings(config, {"state": "state", "predictions": "live.csv", **flags}, {})
    with open_saved_pipeline(settings) as pipeline:
        pipeline.defer_new_streams(True)
        pipeline.process_envelopes(messages)
        return summarize_pipeline(pipeline)


def build_history(times=TIMES):
    rows = (f"{entity},{time % 7},{format_time(time)}" for entity in ENTITIES for time in times)
    return "\n".join(["entity_id,state,last_changed", *rows])


def build_history_json():
    def build_state(entity, time):
        stamps = dict.fromkeys(("last_changed", "last_updated"), format_time(time))
        return {"entity_id": entity, "state": str(time % 7), "attributes": {"rssi": -60}, **stamps}

    return json.dumps([[build_state(entity, time) for time in TIMES] for entity in ENTITIES])


SERIES = [(room, field) for field in ("temp", "co2") for room in ("hall", "shed")]
INFLUX_CSV = "\n".join(
    [",result,table,_start,_stop,_time,_value,_field,_measurement,room"]
    + [
        f",_result,{table},{format_time(PAST)},{format_time(PAST + 9999)},{format_time(time)},"
        f"{time % 7}.5,{field},climate,{room}"
        for table, (room, field) in enumerate(SERIES)
        for time in TIMES
    ]
)
INFLUX_DUMP = "\n".join(
    ["# DDL", "CREATE DATABASE home WITH NAME autogen", "# DML", "# CONTEXT-DATABASE:home"]
    + [f"climate,room={r} {f}={t % 7} {t}000000000" for r, f in SERIES for t in TIMES]
)
INFLUXQL_CSV = "\n".join(
    f"climate,room={room},{t}000000000,{t % 7},{t % 11}" if t else "name,tags,time,temp,co2"
    for room in ("hall", "shed")
    for t in (0, *TIMES)
)
PROMETHEUS_RESULT = [
    {"metric": {"__name__": field, "room": room}, "values": [[t, str(t % 7)] for t in TIMES]}
    for room, field in SERIES
]
PROMETHEUS = json.dumps(
    {"status": "success", "data": {"resultType": "matrix", "result": PROMETHEUS_RESULT}}
)
PROMETHEUS_DUMP = "\n".join(
    f'{{__name__="{f}", room="{r}"}} {t % 7} {t}000' for r, f in SERIES for t in TIMES
)
OPEN_METRICS = "\n".join(f'{f}{{room="{r}"}} {t % 7} {t}.000' for r, f in SERIES for t in TIMES)
INFLUXQL_SERIES = [
    {
        "name": "climate",
        "tags": {"room": room},
        "columns": ["time", "temp", "co2"],
        "values": [[format_time(t), t % 7, t % 11] for t in TIMES],
    }
    for room in ("hall", "shed")
]
INFLUXQL_JSON = json.dumps({"results": [{"statement_id": 0, "series": INFLUXQL_SERIES}]}, indent=1)
BY_METRIC = ("--rename", "value={__name__}")


@pytest.mark.parametrize("text", [build_history(), build_history_json()], ids=["csv", "json"])
def test_home_assistant_entities_become_their_topics(text):
    summary = summarize_replay(text, *HOME_ASSISTANT)
    assert count_cases(summary) == {(POWER, "value"): 30, ("ha/sensor/hall/state", "value"): 30}
    assert not summary["rejected"]


@pytest.mark.parametrize(
    ("text", "arguments"),
    [
        *((text, ()) for text in (INFLUX_CSV, INFLUX_DUMP, INFLUXQL_CSV, INFLUXQL_JSON)),
        *((text, BY_METRIC) for text in (PROMETHEUS, PROMETHEUS_DUMP, OPEN_METRICS + "\n# EOF")),
        (json.dumps(PROMETHEUS_RESULT), BY_METRIC),
    ],
    ids=["flux", "line protocol", "csv", "json", "range query", "dump", "openmetrics", "promtool"],
)
def test_the_fields_of_one_time_become_one_record(text, arguments):
    summary = summarize_replay(text, "--stream", "home/{room}", "--state", "state", *arguments)
    assert count_cases(summary) == {(f"home/{room}", field): 30 for room, field in SERIES}
    assert not summary["rejected"]
    with open_saved_pipeline(load_settings(None, {"state": "state"}, {})) as pipeline:
        pipeline.load_streams()
        assert {
            group.stream.state.record["row_count"] for group in pipeline.get_model_groups()
        } == {30}


def test_a_field_can_be_a_topic_of_bare_values_or_be_renamed_or_dropped():
    summary = summarize_replay(INFLUX_CSV, "--stream", "{room}/{_field}")
    assert set(count_cases(summary)) == {(f"{room}/{field}", "value") for room, field in SERIES}
    arguments = "--stream", "t[climate,room={room}]", "--rename", "temp=t", "--rename", "co2="
    summary = summarize_replay(INFLUX_CSV, *arguments, "--state", "state")
    message = build_message(f"climate,room=hall t=1 {PAST + 1800}000000000", "t", PAST + 1800)
    assert count_cases(continue_live([message])) == {("t[climate,room=hall]", "t"): 31}


def test_an_export_may_be_larger_than_a_payload(monkeypatch):
    monkeypatch.setenv("STREAMER_LIMITS_PAYLOAD_BYTES", "100")
    assert len(summarize_replay(PROMETHEUS, "--stream", "{room}/{__name__}")["streams"]) == 4


@pytest.mark.parametrize(
    ("text", "arguments", "expected"),
    [
        (build_history(), ("--stream", "power"), "put {entity_id} in --stream"),
        (PROMETHEUS, ("--stream", "{room}"), "value={__name__}"),
        (build_history(), ("--stream", "{entity}"), "Did you mean 'entity_id'"),
        (build_history(), ("--stream", "{entity_id"), "unmatched brace"),
        (build_history(), ("--rename", "stat=value"), "Did you mean 'state'"),
        (build_history(), ("--rename", "state"), "OLD=NEW"),
        (INFLUXQL_CSV, ("--rename", "temp=co2"), "two fields the name 'co2'"),
        (build_history(), (*HOME_ASSISTANT, "--target", "state"), "no field 'state'"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_names_that_do_not_suit_the_file_are_refused(text, arguments, expected):
    result = run_replay(text, *arguments, "--state", "state")
    assert result.exit_code == 2
    assert expected in result.output
    assert not Path("state").exists()


@pytest.mark.parametrize("options", [(), ("--every", "5m")])
def test_only_the_new_rows_of_a_second_export_count(options):
    times = [PAST + 60 * n for n in range(6000)]
    arguments = *HOME_ASSISTANT, *options, "--state"
    expected = summarize_replay(build_history(times), *arguments, "whole")["streams"]
    for end in (5000, 5000, 6000):
        summary = summarize_replay(build_history(times[:end]), *arguments, "state")
    assert summary["streams"] == expected
    assert summary["rejected"] == {"overlap": 20_000}


def test_bare_messages_continue_a_stream_and_keep_their_arrival_times():
    summarize_replay(build_history(), *HOME_ASSISTANT, "--state", "state")
    arrivals = [TIMES[-1] + 3600 * hour for hour in range(1, 60)]
    queued = build_message("3", POWER, arrivals[0], BACKLOG)
    captured = build_message("3", POWER, TIMES[-2])
    summary = continue_live([queued, captured, *(build_message("4", POWER, t) for t in arrivals)])
    assert count_cases(summary) == {(POWER, "value"): 30 + len(arrivals)}
    assert summary["rejected"] == {"overlap": 2}
    rows = read_rows("live.csv")
    assert [row["time"] for row in rows] == list(map(format_time, arrivals))
    assert rows[0]["prediction"]


@pytest.mark.parametrize("renames", [HOME_ASSISTANT[2:], ()])
def test_a_field_that_the_messages_name_differently_is_reported(renames):
    summarize_replay(build_history(), *HOME_ASSISTANT[:2], *renames, "--state", "state")
    notices = continue_live([build_message("4", POWER, PAST + 9999)])["notices"]
    assert ["--rename 'state=value'" in notice for notice in notices] == [True] * (not renames)


@pytest.mark.parametrize("name", ["b/rtl", "b/rtl[id={id}]"])
def test_a_name_selects_its_source_and_the_options_of_its_topic(name):
    sources = "".join(f'[[sources]]\nurl = "mqtt://{s}"\nname = "{s}"\n' for s in "ab")
    Path("c.toml").write_text(f'{sources}[topics.rtl]\nkey = "id"')
    text = "time,id,v\n" + "\n".join(f"{t},{key},{t % 7}" for t in TIMES for key in (7, 8))
    arguments = "--config", "c.toml", "--state", "state", "--stream"
    assert "several sources" in run_replay(text, *arguments, "rtl").output
    summarize_replay(text, *arguments, name)
    message = build_message({"id": 7, "v": 1}, "rtl", PAST + 9999, source="b")
    assert count_cases(continue_live([message], "c.toml"))["b/rtl[id=7]", "v"] == 31


def test_a_daemon_forecasts_a_day_from_its_first_message(tmp_path, broker):
    now = get_time()
    history = build_history([now - 1800 * n for n in range(300, 0, -1)])
    summarize_replay(history, *HOME_ASSISTANT, "--horizon", "1h..24h", "--state", "state")
    with DaemonThread(tmp_path, broker.url, "--horizon", "1h..24h") as daemon:
        daemon.ready()
        send_messages(broker, [(POWER, "3")])
        wait_until(lambda: daemon.get_case_counts().get(POWER) == 301)
        forecasts = re.findall(
            rf'streamer_forecast{{stream="{POWER}"', daemon.fetch_page("/metrics")
        )
    assert len(forecasts) == 24


def test_timed_messages_that_the_export_covers_count_once():
    summarize_replay(build_history(), *HOME_ASSISTANT, "--state", "state")
    # The device's own stamps are a little before those of the recorder.
    times = [PAST + 60 * n - 0.4 for n in range(10, 35)]
    summary = continue_live([build_message({"ts": t, "value": 1}, POWER, t + 9) for t in times])
    assert (count_cases(summary), summary["rejected"]) == ({(POWER, "value"): 35}, {"overlap": 20})


def test_an_export_adds_only_what_follows_the_live_messages():
    continue_live([build_message(str(time % 7), POWER, time - 0.01) for time in TIMES[:20]])
    summary = summarize_replay(build_history(), *HOME_ASSISTANT, "--state", "state")
    assert (count_cases(summary)[POWER, "value"], summary["rejected"]) == (30, {"overlap": 20})


def test_an_export_whose_clock_is_ahead_does_not_block_messages(monkeypatch):
    monkeypatch.setattr("streamer.cli.replay.time.time", lambda: PAST)
    summarize_replay(build_history(), *HOME_ASSISTANT, "--state", "state")
    summary = continue_live([build_message("4", POWER, PAST + 60)])
    assert (count_cases(summary), summary["rejected"]) == ({(POWER, "value"): 31}, {})


@pytest.mark.parametrize(("delay", "expected_ends"), [(30, [1800]), (7200, [1800, 9000])])
def test_the_last_window_counts_once_and_no_value_is_held_until_the_feed(delay, expected_ends):
    summarize_replay(build_history(), *HOME_ASSISTANT, "--every", "5m", "--state", "state")
    messages = [build_message("4", POWER, TIMES[-1] + delay + offset) for offset in (0, 300)]
    continue_live(messages, every="5m")
    times = [row["time"] for row in read_rows("live.csv")]
    assert times == [format_time(PAST + end) for end in expected_ends]


def test_the_repeated_hour_of_local_times_keeps_its_order():
    clocks = ["01:30", "02:00", "02:30", "02:00", "02:30", "03:00"]
    text = "when,v\n" + "\n".join(f"2023-10-29 {clock},{n * n}" for n, clock in enumerate(clocks))
    summarize_replay(text, "--stream", "s", "--timezone", "Europe/Rome", "--predictions", "o.csv")
    assert [float(row["actual"]) for row in read_rows("o.csv")] == [n * n for n in range(6)]


def build_dependent_series(count=400):
    generator = random.Random(0)
    causes = [generator.gauss(0, 1) for _ in range(count)]
    return causes, [PAST + 3600 * n for n in range(count)]


def test_the_series_of_an_export_are_joined_in_order_of_time():
    causes, times = build_dependent_series()
    rows = [f"sensor.power,{causes[n - 1]},{format_time(t)}" for n, t in enumerate(times)]
    rows += [f"sensor.hall,{causes[n]},{format_time(t)}" for n, t in enumerate(times)]
    Path("c.toml").write_text(f'[topics."{POWER}"]\njoin = ["ha/sensor/hall/state"]')
    text = "\n".join(["entity_id,state,last_changed", *rows])
    summary = summarize_replay(text, *HOME_ASSISTANT, "--config", "c.toml")
    errors = {entry["stream"]: entry["relative_mae"] for entry in summary["streams"]}
    assert errors[POWER] < 0.3 < 0.6 < errors["ha/sensor/hall/state"]


@pytest.mark.parametrize("arguments", [(), ("--stream", "power")])
@pytest.mark.parametrize("has_times", [True, False])
def test_a_table_gives_future_inputs_from_exactly_the_predicted_row(has_times, arguments):
    def predict(altered_column=None):
        lines = ["time,kw,load" if has_times else "note,kw,load"]
        for n, (cause, time) in enumerate(zip(*build_dependent_series(), strict=True)):
            cells = [cause + 9 * (n >= 300 and altered_column == name) for name in ("kw", "load")]
            # The times are irregular, so only counting rows finds the predicted one.
            lines.append(f"{time + 1000 * math.sin(n) if has_times else 'x'},{cells[0]},{cells[1]}")
        options = "--future-inputs", "load", "--horizon", 5, "--predictions", "out.csv"
        summary = summarize_replay("\n".join(lines), *options, *arguments)
        return summary, {int(row["case"]): row["prediction"] for row in read_rows("out.csv")}

    def find_first_difference(column):
        return min(case for case, value in predict(column)[1].items() if value != expected[case])

    summary, expected = predict()
    (entry,) = summary["streams"]
    assert (entry["target"], entry["relative_mae"] < 0.35) == ("kw", True)
    assert "later rows" in summary["notices"][0]
    assert (find_first_difference("load"), find_first_difference("kw")) == (300, 305)


def test_a_capture_that_is_named_like_a_topic_gives_no_later_rows():
    sent = [("export", {"time": t + 600, "load": 1}, t) for t in TIMES]
    sent += [("power", {"time": t, "kw": t % 7}, t + 9999) for t in TIMES]
    lines = (json.dumps({"tst": t, "topic": k, "payload": json.dumps(v)}) for k, v, t in sent)
    Path("c.toml").write_text('[topics.power]\njoin = ["export"]\nfuture_inputs = ["load"]')
    summary = summarize_replay("\n".join(lines), "--config", "c.toml")
    assert (count_cases(summary), summary["notices"]) == ({("power", "kw"): 30}, [])


def test_a_future_input_must_be_a_column_of_the_table():
    result = run_replay("time,kw,load\n1700000000,1,2\n", "--future-inputs", "lod")
    assert (result.exit_code, "Did you mean 'load'" in result.output) == (2, True)


def test_a_future_input_that_leaves_no_target_is_reported():
    export = "entity_id,state,last_changed\n" + "".join(
        f"{entity},{time % 7},{format_time(time)}\n" for entity in ENTITIES for time in TIMES
    )
    summary = summarize_replay(export, *HOME_ASSISTANT, "--join=ha/#", "--future-inputs=value")
    assert "have only --future-inputs" in summary["notices"][0]


def test_a_backfill_keeps_the_other_streams_of_the_directory():
    export = "time,value\n" + "".join(f"{time},{time % 7}\n" for time in TIMES)
    summarize_replay(export, "--state=state", "--stream=power", "--horizon=2")
    summary = summarize_replay(export, "--state=state", "--stream=hall", "--horizon=5m")
    assert (count_cases(summary), summary["notices"]) == ({("hall", "value"): 30}, [])
    summary = continue_live([build_message(1, "power")], horizon=2)
    assert count_cases(summary)["power", "value"] == 31
