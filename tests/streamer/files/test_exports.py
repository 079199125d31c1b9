"""Files as other programs export them, through the whole `replay` command."""

import json
from collections import defaultdict
from pathlib import Path

import pytest
import structlog
from click.testing import CliRunner

from streamer.cli.main import main
from tests.support.feeds import START, Replay, read_rows

CONFIGS = sorted((Path(__file__).parents[3] / "config").glob("*.toml"))
DAY = "2027-02-20"


class FileReplay:
    def __init__(self, text, *arguments):
        Path("f.txt").write_text(text, encoding="utf-8")
        command = ["replay", "f.txt", "--json", "--predictions", "out.csv", *map(str, arguments)]
        self.result = CliRunner().invoke(main, command)
        rows = read_rows("out.csv") if self.result.exit_code == 0 else []
        self.times = [row["time"] for row in rows]
        self.series = defaultdict(list)
        for row in rows:
            self.series[row["stream"], row["target"]].append(float(row["actual"]))


@pytest.fixture(autouse=True)
def isolate_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("logging.basicConfig", lambda **_: None)
    yield
    structlog.reset_defaults()


HISTORY = [
    {"entity_id": entity, "state": state, "last_changed": f"{DAY}T0{hour}:00:00Z"}
    for entity, state, hour in (("a", "1", 3), ("a", "2", 4), ("b", "7", 1), ("b", "9", 2))
]
MINIMAL_HISTORY = [
    [first, {"state": second["state"], "last_changed": second["last_changed"]}]
    for first, second in (HISTORY[:2], HISTORY[2:])
]


@pytest.mark.parametrize(
    "text",
    [
        "\n".join(map(",".join, [HISTORY[0], *(row.values() for row in HISTORY)])),
        "\n".join(map(json.dumps, HISTORY)),
        json.dumps(MINIMAL_HISTORY),
        json.dumps(MINIMAL_HISTORY, indent=1),
    ],
)
def test_home_assistant_history_is_split_by_entity(text):
    replay = FileReplay(text)
    assert replay.series == {
        ("f[entity_id=a]", "state"): [1, 2],
        ("f[entity_id=b]", "state"): [7, 9],
    }
    assert replay.times[0] == f"{DAY}T03:00:00Z"


def test_influx_tables_are_split_by_field_and_tags():
    replay = FileReplay(
        "#datatype,string,long,dateTime:RFC3339,double,string,string,string\n"
        ",result,table,_time,_value,_field,_measurement,bay\n"
        f",_result,0,{DAY}T01:00:00Z,1.5,rpm,fan,1\n"
        f",_result,0,{DAY}T02:00:00Z,2.5,rpm,fan,1\n"
        f",_result,1,{DAY}T01:00:00Z,3.5,rpm,fan,2\n\n"
        ",result,table,_time,_value,_field,_measurement,host\n"
        f",_result,2,{DAY}T01:00:00Z,8,used,disk,x\n"
    )
    assert replay.series == {
        ("f[_field=rpm,_measurement=fan,bay=1]", "_value"): [1.5, 2.5],
        ("f[_field=rpm,_measurement=fan,bay=2]", "_value"): [3.5],
        ("f[_field=used,_measurement=disk,host=x]", "_value"): [8],
    }


def test_an_identity_column_that_explains_repeated_times_splits_a_table():
    rows = [f"{DAY}T0{n}:00,{cells}" for n in (1, 2) for cells in (f"a,{2 * n} V", f"b,{3 * n} W")]
    replay = FileReplay("\n".join(["time,sensor,value", *rows]))
    assert replay.series == {("f[sensor=a]", "value"): [2, 4], ("f[sensor=b]", "value"): [3, 6]}


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("Sampled", [f"{DAY} 09:00", f"{DAY} 09:15"]),
        ('"Date Time, GMT+05:30"', ["02/20/27 02:30:00 PM", "02/20/27 02:45:00 PM"]),
        ("Date-Time (PST/PDT)", ["02/20/2027 01:00:00", "02/20/2027 01:15:00"]),
        (
            "Zeit (Europe/Berlin)",
            ["20.02.2027 10:00 - 20.02.2027 10:15", "20.02.2027 10:15 - 20.02.2027 10:30"],
        ),
        ("Datum,Uhrzeit", ["20.02.2027,09:00", "20.02.2027,09:15"]),
        ("Date,Time", [f"{DAY},09:00-09:15", f"{DAY},09:15-09:30"]),
        ("Start,End", [f"{DAY}T09:00Z,{DAY}T09:15Z", f"{DAY}T09:15Z,{DAY}T09:30Z"]),
        ("timestamp", ["270220100000W", "270220101500W"]),
        ("timestamp", ["270220090000", "270220091500"]),
        ("created", ["1803114000", "1803114900"]),
    ],
)
def test_the_only_column_of_times_is_used_with_its_zone(header, cells):
    replay = FileReplay(f"{header},kwh\n{cells[0]},1.5\n{cells[1]},2.5\n")
    assert replay.times == [f"{DAY}T09:00:00Z", f"{DAY}T09:15:00Z"]


def test_the_only_key_of_times_is_used():
    lines = [json.dumps({"logged": f"{DAY}T0{n}:00:00Z", "v": n}) for n in (3, 2, 1)]
    assert FileReplay("\n".join(lines)).times == [f"{DAY}T0{n}:00:00Z" for n in (1, 2, 3)]


def test_dates_in_no_order_are_not_the_time():
    replay = FileReplay(
        "born,v\n" + "".join(f"19{n * 37 % 90 + 10}-01-01,1.5\n" for n in range(20))
    )
    assert replay.times == [""] * 20


def test_the_season_letter_resolves_the_repeated_hour():
    records = [{"timestamp": f"271031023000{season}", "v": 1.5} for season in "SW"]
    for zone in ("UTC", "Europe/Brussels"):
        times = Replay(records, timezone=zone).get_column("time")
        assert times == ["2027-10-31T00:30:00Z", "2027-10-31T01:30:00Z"]


def test_a_short_ramp_of_readings_is_not_row_numbers():
    assert FileReplay("t,v\n20,1.5\n21,2\n22,1\n").series["f", "t"] == [20, 21, 22]


def test_thousands_are_not_read_as_kelvins():
    assert FileReplay("n,v\n850,1\n1.20 K,2\n").series["f", "n"] == [850]


def test_a_column_of_values_is_split_by_its_names():
    rows = "".join(f"{DAY}T0{n}:00,{'ab'[n % 2]},{n}\n" for n in range(4))
    assert list(FileReplay(f"time,metric,value\n{rows}").series.values()) == [[0, 2], [1, 3]]


def test_json_lines_of_several_series_are_split():
    records = [{"ts": START + n, "sensor_id": name, "v": n} for name in "ab" for n in range(3)]
    series = FileReplay("\n".join(map(json.dumps, records))).series
    assert series == {(f"f[sensor_id={name}]", "v"): [0, 1, 2] for name in "ab"}


def test_row_numbers_are_no_target():
    assert FileReplay("n,v\n1,1.5\n2,2\n3,1\n").series == {("f", "v"): [1.5, 2, 1]}


def test_a_unit_may_change_anywhere_in_a_column():
    replay = FileReplay("p;q\n" + "2 W;1 V\n" * 1100 + "1,5 kW;1 V\n9 V;1 V\n")
    assert replay.series["f", "p"] == [2] * 1100 + [1500]
    assert FileReplay("p;q\n2 W;1\n1,500 kW;1,5\n").series["f", "p"] == [2, 1500]


@pytest.mark.parametrize(
    "text", ["45 %", "1.234,5", "21,5", "(12)", "$3", "1 234.5", "7 m³", "\N{MINUS SIGN}4.5"]
)
def test_files_json_strings_and_bare_payloads_share_one_grammar(text):
    expected = FileReplay(f"v;w\n{text};x\n{text};x\n").series["f", "v"]
    assert len(expected) == 2
    assert Replay([text] * 2).values == Replay([{"v": text}] * 2).values == expected


@pytest.mark.parametrize("text", ["10.100.120.130", "255,128,100", "4K", "3 errors", "1,234"])
def test_codes_and_ambiguous_numbers_are_no_readings(text):
    assert Replay([{"v": text}]).series == {}


def build_capture(topic, payload, length):
    return (
        json.dumps({"tst": START, "topic": topic, "payloadlen": length, "payload": payload}) + "\n"
    )


@pytest.mark.parametrize("config", CONFIGS, ids=lambda path: path.stem)
def test_each_config_replays_a_capture_that_lacks_its_fields(config):
    text = build_capture("t", '{"temperature":1,"p":2,"ENERGY":{"Power":3}}', 1)
    replay = FileReplay(text, "--config", config)
    assert replay.result.exit_code == 0
    assert replay.series or config.stem == "sparkplug"


@pytest.mark.parametrize("payload", ["\x08\x01", '{"v":', None])
def test_a_truncated_capture_names_the_tool(payload):
    replay = FileReplay(build_capture("t", "1.5", 4) + build_capture("t", payload, 40))
    summary = json.loads(replay.result.stdout)
    assert (replay.series, summary["rejected"]) == (
        {("t", "value"): [1.5]},
        {"truncated_capture": 1},
    )
    assert "mosquitto_sub" in summary["notices"][0]


def test_a_single_valued_option_cannot_be_repeated():
    result = FileReplay("v\n1\n", "--inputs", "a", "--inputs=b").result
    assert result.exit_code == 2
    assert "--inputs is given 2 times" in result.stderr


def test_an_option_for_another_kind_of_file_is_reported():
    assert "--delimiter" in FileReplay('{"v":1}\n', "--delimiter", ";").result.stderr


@pytest.mark.parametrize(
    "template",
    [
        '"time":"{}/02/2027 09:00"',
        '"logged":"02\\/{}\\/2027 9:00 AM"',
        '"date":"{}/02/27","time":"09:00"',
    ],
)
def test_the_date_order_of_json_lines_is_inferred(template):
    text = "".join(f'{{{template.format(day)},"v":1.5}}\n' for day in (11, 12, 13))
    assert FileReplay(text).times == [f"2027-02-{day}T09:00:00Z" for day in (11, 12, 13)]


def test_json_lines_with_ambiguous_dates_need_the_order():
    text = '{"time":"01/02/2027 09:00","v":1}\n{"time":"01/02/2027 10:00","v":2,}\n'
    text += '{"time":"01/02/2027 11:00","v":3}\n'
    assert "--dates dmy" in FileReplay(text).result.stderr
    assert FileReplay(text, "--dates", "mdy").times[1] == "2027-01-02T10:00:00Z"


def test_sorting_resolves_the_repeated_hour_for_each_key():
    minutes = ["01:30", "02:00", "02:30", "02:00", "02:30", "03:00"]
    rows = [f"2024-10-27 {m},{pump},{n}" for n, m in enumerate(minutes) for pump in ("a", "b")]
    options = "--stream", "plant", "--key", "pump", "--timezone", "Europe/Berlin"
    replay = FileReplay("\n".join(["time,pump,flow", *rows]), *options)
    assert list(replay.series.values()) == [[0, 1, 2, 3, 4, 5]] * 2
    assert len(set(replay.times)) == len(minutes)
