"""State directories and exports that version 0.1.0 wrote. Never regenerate the fixtures."""

import csv
import gzip
import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import tracemalloc
from collections import Counter
from contextlib import closing
from pathlib import Path

import msgspec
import pytest

from streamer.config.loading import load_settings
from streamer.config.settings import Settings
from streamer.config.source import SourceOptions
from streamer.config.stream import StreamOptions
from streamer.connectors.mqtt.session import RedeliveryFilter, load_session
from streamer.core.envelope import Envelope
from streamer.core.errors import InputError
from streamer.reporting.summary import summarize_pipeline
from streamer.runtime.saved_state import open_saved_pipeline
from streamer.runtime.state_format import open_state_directory
from streamer.storage.crash_marker import CrashMarker, CrashPosition
from streamer.storage.schema import BlobFormat
from streamer.storage.store import open_store
from tests.support.feeds import START, Replay, build_message, read_rows
from tests.support.stored_formats import approximate_floats, parse_cell, run_state_command

FIXTURES = Path(__file__).parents[2] / "fixtures/format-1"
MIGRATE_BLOB = "streamer.runtime.state_format.migrate_blob"


def read_fixture(name):
    return gzip.decompress((FIXTURES / f"{name}.gz").read_bytes())


@pytest.fixture
def directory(tmp_path):
    (tmp_path / "state").mkdir()
    (tmp_path / "state/state.db").write_bytes(read_fixture("state.db"))
    return tmp_path / "state"


def dump_database(directory):
    """Return the format number and every table and row."""
    with closing(sqlite3.connect(directory / "state.db")) as connection:
        return connection.execute("PRAGMA user_version").fetchone()[0], list(connection.iterdump())


def check_results_match_release(directory, name):
    """Continue the feed, and compare with the output of 0.1.0, up to another CPU's rounding."""
    predictions = directory.with_name("predictions.csv")
    flags = {"state": str(directory), "predictions": str(predictions)}
    with open_saved_pipeline(load_settings(FIXTURES / "config.toml", flags, {})) as pipeline:
        messages = read_fixture("messages.msgpack")
        pipeline.process_envelopes(msgspec.msgpack.decode(messages, type=list[Envelope]))
        pipeline.finish_input()
        summary = json.loads(msgspec.json.encode(summarize_pipeline(pipeline)))
    expected_summary = json.loads((FIXTURES / f"{name}-summary.json").read_text())
    # 0.1.0 took a second reading of 0.03 under this stream's coarse clock for a repeat.
    tied = "classic/tied"
    assert summary["rejected"] == Counter(expected_summary["rejected"]) - Counter(repeat=1)
    numeric_auto = "kiln"
    for actual, expected in zip(summary["streams"], expected_summary["streams"], strict=True):
        if actual["stream"] == numeric_auto:
            # That model has changed. It keeps its scores, and predicts about as well.
            for key in ("cases", "scored", "baseline_mae", "mean_mae", "verdict", "decided_at"):
                assert actual[key] == approximate_floats(expected[key])
            assert actual["mae"] == pytest.approx(expected["mae"], rel=0.1)
        elif actual["stream"] == tied:
            assert actual["cases"] == expected["cases"] + 1
        else:
            if actual["decided_at"] is None and expected["verdict"] == "worse":
                # Autocorrelated gains now need more evidence, so a short feed may stay undecided.
                assert expected["cases"] <= 100
                expected |= {"verdict": "undecided", "decided_at": None}
            assert {key: actual[key] for key in expected} == approximate_floats(expected)
    expected_rows = csv.DictReader(read_fixture(f"{name}-predictions.csv").decode().splitlines())
    tables = (read_rows(predictions), expected_rows)
    compared = ([row for row in rows if row["stream"] != tied] for rows in tables)
    for actual, expected in zip(*compared, strict=True):
        if actual["stream"] == numeric_auto:
            for column in ("prediction", "lower", "upper"):
                assert bool(actual[column]) == bool(expected.pop(column))
        cells = [parse_cell(actual[column]) for column in expected]
        assert cells == approximate_floats([*map(parse_cell, expected.values())])


def test_a_state_directory_continues_as_the_release_does(directory):
    check_results_match_release(directory, "state")
    assert dump_database(directory)[0] == 2


def test_an_export_continues_as_the_release_does(tmp_path):
    (tmp_path / "export").write_bytes(read_fixture("export.streams"))
    run_state_command(tmp_path / "state", "import", tmp_path / "export")
    check_results_match_release(tmp_path / "state", "export")


def test_the_mqtt_session_and_the_quarantine_survive(directory):
    with open_state_directory(directory) as store:
        session = load_session(store.get_source_state("plant"), None, [])
        assert (session.client_id, session.filters) == ("streamerf7c17527f678c57", ["#", "old/#"])
        redeliveries = RedeliveryFilter(session.fingerprints)
        known_ids = [
            n for n in range(1, 12) if redeliveries.record_message(n, True, "door", b"open")
        ]
        assert known_ids == list(range(1, 8))
        assert store.quarantine.get_item(2) == ("message/bad", b"poison")
        assert store.quarantine.get_item(3) == ("stream/damaged", b"\x81\xa6origin")
    export = directory.with_name("export")
    run_state_command(directory, "aside", 1, "--out", export)
    run_state_command(directory, "import", export)
    (row,) = json.loads(run_state_command(directory, "list", "classic/reset", "--json"))["streams"]
    assert row["cases"] == 20


def test_the_crashes_of_the_release_are_not_held_against_a_message(directory):
    with closing(CrashMarker(directory)) as marker:
        marker.write_position(CrashPosition(5, 0, 2))
    with open_state_directory(directory) as store:
        assert store.crash_marker.read_position() == CrashPosition()


def test_read_only_commands_leave_the_directory_unchanged(directory, tmp_path):
    run_state_command(directory, "list")
    run_state_command(directory, "export", "--out", tmp_path / "export")
    run_state_command(directory, "backup", tmp_path / "backup")
    run_state_command(directory, "aside")
    assert os.listdir(directory) == ["state.db"]
    assert (directory / "state.db").read_bytes() == read_fixture("state.db")
    assert dump_database(tmp_path / "backup") == dump_database(directory)


def test_every_committed_blob_is_converted_once_and_one_at_a_time(directory):
    padding = bytes(1 << 20)
    blob_format = BlobFormat(b"schema", lambda key, data: key.encode() + padding + data)
    with closing(sqlite3.connect(directory / "state.db")) as connection:
        query = "SELECT key, data FROM blobs WHERE CAST(data AS TEXT) NOT LIKE 'staged%'"
        blobs = dict(connection.execute(query))
    tracemalloc.start()
    try:
        with open_store(directory, blob_format):
            assert tracemalloc.get_traced_memory()[1] < 5 * len(padding) < len(blobs) * len(padding)
    finally:
        tracemalloc.stop()
    with open_store(directory, blob_format) as store:
        assert store.checkpoints.keys() == sorted(blobs)
        for key, data in blobs.items():
            assert store.checkpoints.get(key) == key.encode() + padding + data
        assert store.database.list_blob_schemas() == [b"schema"]


def test_an_unreadable_stream_is_kept_and_a_message_is_not_converted(directory, monkeypatch):
    def migrate_blob(key, data):
        if key in ("stream/damaged", "stream/late"):
            raise ValueError("unreadable")
        return b"converted"

    monkeypatch.setattr(MIGRATE_BLOB, migrate_blob)
    with open_state_directory(directory) as store:
        items = [store.quarantine.get_item(number)[1] for number in (1, 2, 3)]
        assert items == [b"converted", b"poison", b"\x81\xa6origin"]
        assert b"warming" in store.checkpoints.get("stream/late")


def test_unreadable_pipeline_state_aborts_the_migration(directory, monkeypatch):
    def migrate_blob(key, data):
        if key == "pipeline":
            raise ValueError("unreadable")
        return b"converted"

    original = dump_database(directory)
    monkeypatch.setattr(MIGRATE_BLOB, migrate_blob)
    with pytest.raises(InputError, match="keeps format 1"), open_state_directory(directory):
        pass
    assert dump_database(directory) == original


def test_an_unknown_stored_field_is_an_error(directory):
    with closing(sqlite3.connect(directory / "state.db")) as connection, connection:
        connection.execute("INSERT INTO notes VALUES ('extra', 1)")
    with pytest.raises(InputError, match="unknown metadata key"), open_state_directory(directory):
        pass


# Each blob grows past SQLite's page cache, so uncommitted pages reach the disk.
FAILING_MIGRATION = """
import itertools, os, resource, signal, sys
from streamer.storage.schema import BlobFormat
from streamer.storage.store import open_store

directory, failure, limit = sys.argv[1], sys.argv[2], int(sys.argv[3])
calls = itertools.count(1)

def migrate_blob(key, data):
    if failure == "kill" and next(calls) == limit:
        os.kill(os.getpid(), signal.SIGKILL)
    return data + bytes(1 << 20)

if failure == "full disk":
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
with open_store(directory, BlobFormat(b"schema", migrate_blob)):
    pass
"""


@pytest.mark.parametrize(
    ("failure", "limit"),
    [("kill", 1), ("kill", 9), ("kill", 18), *(("full disk", n << 20) for n in (0, 1, 9, 17))],
)
def test_a_failed_migration_leaves_format_1_intact(directory, failure, limit):
    original = dump_database(directory)
    command = [sys.executable, "-c", FAILING_MIGRATION, directory, failure, str(limit)]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == (-signal.SIGKILL if failure == "kill" else 1), result.stderr
    assert failure == "kill" or "DiskFullError: Cannot use" in result.stderr
    copy = shutil.copytree(directory, directory.with_name("copy"))
    assert dump_database(copy) == original
    with open_state_directory(directory) as store:
        assert len(store.quarantine.list_entries()) == 3


def build_rounds(start, stop):
    """The feed of the directory `format-1` beside this file, which holds rounds 0 to 60."""
    return [
        build_message(payload, topic, START + 60 * n)
        for n in range(start, stop)
        for topic, payload in [
            ("kiln", json.dumps({"time": START + 60 * n, "heat": n * n % 17, "load": n % 5})),
            ("door", "ON" if n % 4 else "OFF"),
            ("meter", {"kwh": n * n}),
            ("orders", {"id": n, "guess": n % 7}),
            ("orders", {"id": n - 3, "sold": n % 6}),
        ]
    ]


def test_the_released_test_directory_opens_and_continues_learning(tmp_path):
    state = shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "state")
    orders = StreamOptions(model="classic", target=("sold",), prediction="guess", id="id")
    settings = Settings(
        sources=(SourceOptions(url="", name="s"),),
        topics=(
            ("kiln", StreamOptions(target=("heat",))),
            ("meter", StreamOptions(model="classic", counter=("kwh",), every="2m")),
            ("orders", orders),
        ),
    )
    for start, stop in (60, 60), (60, 200):
        with open_saved_pipeline(msgspec.structs.replace(settings, state=str(state))) as pipeline:
            pipeline.load_streams()
            pipeline.process_envelopes(build_rounds(start, stop))
            if stop > start:
                pipeline.finish_input()
            summary = summarize_pipeline(pipeline)
        assert len(summary["streams"]) == 4
    expected_summary = Replay(build_rounds(0, 200), settings).summary
    assert summary["rejected"] == expected_summary["rejected"]
    for actual, expected in zip(summary["streams"], expected_summary["streams"], strict=True):
        for name in ("stream", "target", "cases", "scored", "baseline_mae", "mean_mae"):
            assert actual[name] == pytest.approx(expected[name])
        # Its weights came from another CPU. The kiln's first 60 errors are those of an older
        # model, which was slower to learn a cycle.
        tolerance = 0.2 * expected["baseline_mae"] if actual["stream"] == "kiln" else 0
        assert actual["mae"] == pytest.approx(expected["mae"], rel=0.25, abs=tolerance)
    with open_state_directory(state) as store:
        assert [entry.key for entry in store.quarantine.list_entries()] == ["message/bad"]
        session = load_session(store.get_source_state("s"), None, [])
        assert (session.filters, session.fingerprints) == (["#"], b"12345678")
