import csv
import json
import math
import signal
import subprocess
import sys
from datetime import datetime, timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import structlog
from click.testing import CliRunner

from streamer.cli.main import main
from tests.support.brokers import find_free_port
from tests.support.programs import fetch_text, run_process, wait_until

STREAMER = [sys.executable, "-m", "streamer"]
TIMES = [datetime(2024, 3, 10) + timedelta(minutes=30 * n) for n in range(400)]
RECORDS = [
    {"time": time.isoformat(), "temp": 20 + math.sin(n / 5), "load": None if n % 9 else n % 4}
    for n, time in enumerate(TIMES)
]


@pytest.fixture
def run_replay(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("logging.basicConfig", lambda **_: None)
    yield lambda *arguments: CliRunner().invoke(main, ["replay", *map(str, arguments)])
    structlog.reset_defaults()


def write_table(path, part=slice(None)):
    """As a spreadsheet in much of Europe saves it."""
    rows = [
        f"{time:%d/%m/%Y;%H:%M};{record['temp']!r};{record['load']}\n".replace("None", "")
        for time, record in zip(TIMES[part], RECORDS[part], strict=True)
    ]
    path.write_text("Kiln log\nDate;Time;temp;load\n" + "".join(rows).replace(".", ","))
    return path


def parse_streams(result):
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)["streams"]


def test_every_format_gives_the_same_cases_and_errors(run_replay, tmp_path):
    (tmp_path / "kiln.jsonl").write_text("".join(json.dumps(record) + "\n" for record in RECORDS))
    pq.write_table(pa.Table.from_pylist(RECORDS).set_column(0, "time", [TIMES]), "kiln.parquet")
    table = write_table(tmp_path / "kiln.csv")
    expected = parse_streams(run_replay(table, "--json", "--predictions", "out.csv"))
    assert parse_streams(run_replay("kiln.jsonl", "--json")) == expected
    assert parse_streams(run_replay("kiln.parquet", "--json")) == expected
    with open("out.csv") as predictions:
        cases = [row for row in csv.DictReader(predictions) if row["target"] == "temp"]
    assert [float(row["actual"]) for row in cases] == [record["temp"] for record in RECORDS]
    assert [row["time"] for row in cases] == [f"{record['time']}Z" for record in RECORDS]


@pytest.mark.parametrize("transport", ["mqtt", "zmq"])
def test_a_file_fed_to_a_daemon_equals_its_replay(run_replay, tmp_path, broker, transport):
    table = write_table(tmp_path / "kiln.csv")
    expected = parse_streams(run_replay(table, "--json"))
    socket, listen = f"127.0.0.1:{find_free_port()}", f"127.0.0.1:{find_free_port()}"
    endpoints = {"mqtt": [broker.url] * 2, "zmq": [f"zmq+sub://{socket}", f"zmq+pub://{socket}"]}
    source, destination = endpoints[transport]

    def get_complete_streams():
        actual = json.loads(fetch_text(f"http://{listen}/api/streams"))["streams"]
        return [row["cases"] for row in actual] == [row["cases"] for row in expected] and actual

    with run_process([*STREAMER, "run", source, "--listen", listen]):
        wait_until(lambda: fetch_text(f"http://{listen}/readyz"))
        subprocess.run([*STREAMER, "feed", table, destination], check=True, timeout=120)
        assert wait_until(get_complete_streams) == expected


def test_a_replay_in_two_halves_with_state_equals_one(run_replay, tmp_path):
    table = tmp_path / "kiln.csv"
    expected = parse_streams(run_replay(write_table(table), "--json"))
    run_replay(write_table(table, slice(200)), "--state", "state")
    second = run_replay(write_table(table, slice(200, None)), "--state", "state", "--json")
    assert parse_streams(second) == expected


def test_the_table_shows_names_as_text_and_nothing_else_is_written(run_replay, tmp_path):
    (tmp_path / "a.csv").write_text("[red]v\x1b[2J\n1\n3\nerror\n4\n")
    result = run_replay("a.csv", "--report", "a.html")
    (row,) = [line.split() for line in result.stdout.splitlines() if line.startswith("a ")]
    assert (row[1], row[4], row[6]) == ("[red]v\\x1b[2J", "3", "1.5")
    assert "Rejected 1 as not_a_number" in result.stdout
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.csv", "a.html"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["a.csv", "--target", "Tmp", "--predictions", "out.csv"], "Did you mean 'temp'?"),
        (["a.csv", "--inputs", "hum,x"], "--inputs: a.csv has no field 'x'. Choose from"),
        (["a.jsonl", "--target", "power"], "Did you mean 'ENERGY.Power'?"),
        (["a.csv", "--predictions", "a.csv"], "the file that is being read"),
        (["a.csv", "--report", "no/such.html"], "a directory that exists"),
        (["a.csv", "--timezone", "Mars"], "not a time zone"),
        (["a.csv", "--encoding", "klingon"], "no text encoding"),
        (["b.csv"], "Cannot read b.csv"),
    ],
)
def test_an_input_error_exits_with_2_and_writes_nothing(run_replay, tmp_path, arguments, message):
    (tmp_path / "a.csv").write_text("temp,hum\n1,2\n")
    (tmp_path / "a.jsonl").write_text('{"ENERGY":{"Power":3}}\n')
    result = run_replay(*arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.csv", "a.jsonl"]


def test_ctrl_c_on_a_pipe_still_prints_the_summary():
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with run_process([*STREAMER, "replay", "-", "--json"], text=True, **pipes) as process:
        process.stdin.write('{"v":1}\n' * 1000 + "{junk\n" + '{"v":1}\n' * 500)
        process.stdin.flush()
        assert "unparsable" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        output, _ = process.communicate(timeout=120)
    (stream,) = json.loads(output)["streams"]
    assert (stream["stream"], process.returncode) == ("stdin", 1)
    assert stream["cases"] >= 1000


def test_a_daemon_config_leaves_its_state_and_predictions_unchanged(run_replay, tmp_path):
    (tmp_path / "a.csv").write_text("v\n1\n2\n")
    (existing := tmp_path / "kept.csv").write_text("earlier rows")
    (config := tmp_path / "a.toml").write_text(
        f"source = 'mqtt://localhost'\nstate = '{tmp_path}/state'\npredictions = '{existing}'"
    )
    rejected = run_replay("a.csv", "--config", config)
    assert (rejected.exit_code, "--predictions" in rejected.stderr) == (2, True)
    assert run_replay("a.csv", "--config", config, "--predictions", "new.csv").exit_code == 0
    assert existing.read_text() == "earlier rows"
    assert not (tmp_path / "state").exists()


def test_the_table_lists_diagnostic_results(run_replay, tmp_path):
    rows = (f"{record['temp']},{record['temp'] * 1.8 + 32}\n" for record in RECORDS)
    (tmp_path / "kiln.csv").write_text("temp,fahrenheit\n" + "".join(rows))
    result = run_replay("kiln.csv", "--target", "temp", "--horizon", 0, "--control", "--importance")
    for finding in ("copy the target", "negative control's MAE is", "importance: fahrenheit"):
        assert finding in result.stdout
