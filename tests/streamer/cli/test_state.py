import json

import pytest
from click.testing import CliRunner

from engine import get_state_schema
from streamer.cli.main import main
from streamer.runtime.state_format import open_state_directory
from tests.support.daemons import DaemonThread
from tests.support.feeds import START, Replay
from tests.support.transports import send_messages

TOPICS = ("plant/kiln", "plant/oven", "shed")


def build_readings(start, stop, topics=TOPICS):
    return [
        (topic, json.dumps({"time": START + 60 * n, "heat": n * n % 17}))
        for n in range(start, stop)
        for topic in topics
    ]


def run_command(*arguments, status=0):
    result = CliRunner().invoke(main, [*map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.stderr if status else result.stdout


def run_state_command(directory, *arguments, status=0):
    return run_command("state", *arguments, "--state", directory, status=status)


def list_case_counts(directory, *patterns):
    rows = json.loads(run_state_command(directory, "list", *patterns, "--json"))["streams"]
    return {row["stream"]: row["cases"] for row in rows}


def replay_into(directory, messages):
    """Its streams, after a replay of the messages into it."""
    capture = directory.with_suffix(".jsonl")
    lines = (
        json.dumps({"topic": topic, "payload": text, "tst": START}) for topic, text in messages
    )
    capture.write_text("\n".join(lines))
    return json.loads(run_command("replay", capture, "--json", "--state", directory))["streams"]


@pytest.fixture
def directory(tmp_path):
    replay_into(tmp_path / "state", build_readings(0, 30))
    return tmp_path / "state"


@pytest.mark.parametrize("horizons", ["1", "1,2", "1..24", "1h..24h", "1,6,24", "1,2,15m"])
def test_list_shows_the_horizons_as_the_option_takes_them(tmp_path, horizons):
    (table := tmp_path / "kiln.csv").write_text("time,heat\n2026-01-01,1\n2026-01-02,3\n")
    run_command("replay", table, "--horizon", horizons, "--state", tmp_path / "state")
    (row,) = json.loads(run_state_command(tmp_path / "state", "list", "--json"))["streams"]
    assert row["horizons"] == horizons


def test_list_takes_names_and_filters(directory):
    assert list_case_counts(directory) == dict.fromkeys(TOPICS, 30)
    assert list(list_case_counts(directory, "plant/#")) == ["plant/kiln", "plant/oven"]
    assert run_state_command(directory, "list", "shed").splitlines()[-1].split()[:3] == [
        "shed",
        "heat",
        "30",
    ]
    assert "shed" in run_state_command(directory, "list", "shad", status=2)


def test_an_exported_stream_continues_elsewhere_bit_for_bit(directory, tmp_path):
    file, other, kiln = tmp_path / "kiln.streams", tmp_path / "other", ["plant/kiln"]
    assert "Exported 1 stream" in run_state_command(directory, "export", *kiln, "--out", file)
    assert file.stat().st_mode & 0o777 == 0o600
    assert "File exists" in run_state_command(directory, "export", "--out", file, status=2)
    run_state_command(other, "import", file)
    expected = Replay(build_readings(0, 50, kiln)).summary["streams"]
    assert replay_into(other, build_readings(30, 50, kiln)) == expected


def test_an_export_carries_the_model_schemas_of_its_store(directory, tmp_path):
    older_schema = get_state_schema() + b" "
    with open_state_directory(directory) as store:
        store.database.add_blob_schema(older_schema)
    run_state_command(directory, "export", "--out", tmp_path / "all")
    run_state_command(tmp_path / "other", "import", tmp_path / "all")
    with open_state_directory(tmp_path / "other") as store:
        assert store.database.list_blob_schemas() == [get_state_schema(), older_schema]


def test_a_reset_or_an_import_can_be_undone(directory, tmp_path):
    run_state_command(directory, "reset", "shed")
    assert {
        row["stream"]: row["cases"] for row in replay_into(directory, build_readings(30, 35))
    } == {
        "plant/kiln": 35,
        "plant/oven": 35,
        "shed": 5,
    }
    run_state_command(directory, "aside", 1, "--out", tmp_path / "old")
    assert "Kept aside the 1 stream" in run_state_command(directory, "import", tmp_path / "old")
    assert list_case_counts(directory, "shed") == {"shed": 30}
    aside = json.loads(run_state_command(directory, "aside", "--json"))["aside"]
    assert [row["why"] for row in aside] == ["it was reset", "an import replaced it"]
    run_state_command(directory, "aside", "--clear")
    assert run_state_command(directory, "aside") == "There is nothing to list.\n"


@pytest.mark.parametrize(
    "corrupt",
    [lambda _: b"", lambda data: data[:-100], lambda data: data[:-1] + bytes([data[-1] ^ 1])],
    ids=["empty", "truncated", "one bit"],
)
def test_a_corrupt_export_changes_nothing(directory, tmp_path, corrupt, monkeypatch):
    monkeypatch.setattr("streamer.runtime.saved_streams.STAGING_BYTES", 1)
    file = tmp_path / "all"
    run_state_command(directory, "export", "--out", file)
    replay_into(directory, build_readings(30, 31))
    file.write_bytes(corrupt(file.read_bytes()))
    assert str(file) in run_state_command(directory, "import", file, status=2)
    assert list_case_counts(directory) == dict.fromkeys(TOPICS, 31)


@pytest.mark.parametrize("command", [["list"], ["reset", "a"], ["aside"]])
def test_a_mistyped_directory_is_named_and_not_made(tmp_path, command):
    assert "No state in" in run_state_command(tmp_path / "typo", *command, status=2)
    assert not list(tmp_path.iterdir())


def test_a_running_daemon_can_be_read_and_backed_up_but_not_changed(tmp_path, broker):
    backup = tmp_path / "backup" / "state"
    with DaemonThread(tmp_path, broker.url) as daemon:
        daemon.ready()
        send_messages(broker, build_readings(0, 30))
        daemon.wait_for_messages(90)
        assert list_case_counts(daemon.state) == dict.fromkeys(TOPICS, 30)
        run_state_command(daemon.state, "backup", backup)
        assert "not empty" in run_state_command(daemon.state, "backup", backup, status=2)
        assert "Stop that one" in run_state_command(daemon.state, "reset", "shed", status=1)
    assert [path.stat().st_mode & 0o077 for path in (backup, *backup.iterdir())] == [0, 0]
    send_messages(broker, build_readings(30, 40))
    with DaemonThread(backup.parent, broker.url) as restored:
        restored.wait_for_messages(120)
        assert restored.summary()["streams"] == Replay(build_readings(0, 40)).summary["streams"]
