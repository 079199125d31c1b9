"""Data that version 0.2.0 wrote opens whole, and continues. Never regenerate the fixtures."""

import gzip
import json
from pathlib import Path

import msgspec
import pytest

from streamer import Forecaster
from streamer.config.loading import load_settings
from streamer.core.envelope import Envelope
from streamer.reporting.summary import summarize_pipeline
from streamer.runtime.saved_state import open_saved_pipeline
from tests.support.feeds import read_rows
from tests.support.history import read_tables
from tests.support.stored_formats import approximate_floats, parse_cell, run_state_command

FIXTURES = Path(__file__).parents[2] / "fixtures/format-2"
COLUMNS = ("stream", "horizon", "actual", "baseline", "prediction")


def read_fixture(name):
    return gzip.decompress((FIXTURES / f"{name}.gz").read_bytes())


def copy_as_json(value):
    return json.loads(msgspec.json.encode(value))


def continue_feed(directory):
    """Return what `directory` stores, and its predictions for the messages that follow."""
    predictions = directory.with_name("predictions.csv")
    flags = {"state": str(directory), "predictions": str(predictions)}
    with open_saved_pipeline(load_settings(FIXTURES / "config.toml", flags, {})) as pipeline:
        pipeline.load_streams()
        summary = copy_as_json(summarize_pipeline(pipeline)["streams"])
        history = copy_as_json(read_tables(pipeline, "press")["model"])
        messages = read_fixture("messages.msgpack")
        pipeline.process_envelopes(msgspec.msgpack.decode(messages, type=list[Envelope]))
        pipeline.finish_input()
    rows = [[parse_cell(row[column]) for column in COLUMNS] for row in read_rows(predictions)]
    return {"summary": summary, "history": history, "predictions": rows}


@pytest.fixture
def expected():
    return json.loads(read_fixture("expected.json"))


def check_continuation(actual, expected):
    assert {entry["stream"] for entry in actual["summary"]} >= {"kiln", "door", "press", "orders"}
    for entry, stored in zip(actual["summary"], expected["summary"], strict=True):
        assert {key: entry[key] for key in stored} == approximate_floats(stored)
    assert actual["predictions"] == approximate_floats(expected["predictions"])


def test_a_state_directory_continues_with_its_history(tmp_path, expected):
    (tmp_path / "state").mkdir()
    (tmp_path / "state/state.db").write_bytes(read_fixture("state.db"))
    actual = continue_feed(tmp_path / "state")
    check_continuation(actual, expected)
    assert len(actual["history"]["position"]) == 300
    assert actual["history"] == approximate_floats(expected["history"])


def test_an_export_continues(tmp_path, expected):
    (tmp_path / "export").write_bytes(read_fixture("export.streams"))
    run_state_command(tmp_path / "state", "import", tmp_path / "export")
    actual = continue_feed(tmp_path / "state")
    for result in (actual, expected):  # An export has no values of joined fields.
        result["predictions"] = [row for row in result["predictions"] if row[0] != "kiln"]
    check_continuation(actual, expected)


def test_a_forecaster_continues(expected):
    model = Forecaster.load(read_fixture("forecaster.bin"))
    model.learn_one({"x": 0.5}, 1.0)
    assert copy_as_json(model.ahead()) == approximate_floats(expected["ahead"])
