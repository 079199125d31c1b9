"""Data written by the release that used format 1 opens, and continues as it did there.

Never regenerate the fixtures. The tolerance allows for another CPU's rounding. The numeric `auto`
model has changed since, so it must keep its scores and most of its accuracy.
"""

import csv
import gzip
import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from engine.state.format_1 import FORMAT_1_DTYPES
from engine.state.schema_registry import Schema, compute_schema_hash, encode_schema
from streamer import Forecaster
from streamer.cli.main import main
from tests.support.stored_formats import parse_cell

FIXTURES = Path(__file__).parents[2] / "fixtures" / "format-1"
TOLERANCE = 1e-4
MAX_MIGRATED_ERROR_RATIO = 1.6
"""In the first 40 cases, in which the weights of the new features are learned."""


def read_fixture(name):
    return gzip.decompress((FIXTURES / f"{name}.gz").read_bytes())


def approximate(expected):
    if isinstance(expected, dict):
        return {key: approximate(value) for key, value in expected.items()}
    if isinstance(expected, list):
        return [approximate(value) for value in expected]
    if isinstance(expected, float) and abs(expected) < 1e9:  # Times must be exact.
        return pytest.approx(expected, rel=TOLERANCE, abs=0)
    return expected


def parse_cells(text):
    return [parse_cell(cell) for row in csv.reader(text.splitlines()) for cell in row]


def test_the_frozen_schema_is_unchanged():
    schema = encode_schema(Schema(0, FORMAT_1_DTYPES))
    assert compute_schema_hash(schema).hex() == "cbeac0d8da80a28941454c0de8670605"


@pytest.mark.parametrize("is_rewritten", [False, True], ids=["directly", "through format 2"])
@pytest.mark.parametrize("name", ["classes", "classic", "classic-classes"])
def test_a_forecaster_continues(name, is_rewritten):
    model = Forecaster.load(read_fixture(f"forecasters/{name}.bin"))
    if is_rewritten:
        model = Forecaster.load(model.dump())
    expected = json.loads(read_fixture(f"forecasters/{name}.json"))
    for case in expected["cases"]:
        forecast = model.forecast_one(case["x"], case["time"])
        assert list(forecast) == approximate(case["forecast"])
        model.learn_one(case["x"], case["y"], case["time"])
    summary = model.summary()
    for key, value in expected["summary"].items():
        assert summary[key] == approximate(value), key


@pytest.mark.parametrize("name", ["regression", "horizon-5"])
def test_a_numeric_auto_forecaster_keeps_its_scores_and_its_accuracy(name):
    model = Forecaster.load(read_fixture(f"forecasters/{name}.bin"))
    rewritten = Forecaster.load(model.dump())
    expected = json.loads(read_fixture(f"forecasters/{name}.json"))
    error = released_error = 0.0
    for case in expected["cases"]:
        forecast = model.forecast_one(case["x"], case["time"])
        assert forecast == rewritten.forecast_one(case["x"], case["time"])
        error += abs(forecast.prediction - case["y"])
        released_error += abs(case["forecast"][0] - case["y"])
        for forecaster in (model, rewritten):
            forecaster.learn_one(case["x"], case["y"], case["time"])
    assert error < MAX_MIGRATED_ERROR_RATIO * released_error
    summary = model.summary()
    for key in ("cases", "scored", "baseline_mae", "mean_mae", "verdict", "decided_at"):
        assert summary[key] == approximate(expected["summary"][key]), key
    assert summary["mae"] == pytest.approx(expected["summary"]["mae"], rel=0.05)


def replay_saved_model(name, directory):
    """Return the predictions file of the fixture's feed, and the one that the release wrote."""
    model, predictions = directory / "saved.model", directory / "predictions.csv"
    model.write_bytes(read_fixture(f"saved-models/{name}.model"))
    feed = FIXTURES / "saved-models" / "next.csv"
    arguments = ["replay", feed, "--model", model, "--predictions", predictions]
    result = CliRunner().invoke(main, list(map(str, arguments)))
    assert result.exit_code == 0, result.output
    # The last two columns, `horizon` and `anomaly_score`, are newer than format 1.
    lines = (line.rsplit(",", 2)[0] for line in predictions.read_text().splitlines())
    return "\n".join(lines), read_fixture(f"saved-models/{name}.csv").decode()


@pytest.mark.parametrize("name", ["classes", "classic"])
def test_a_saved_model_continues(name, tmp_path):
    actual, expected = map(parse_cells, replay_saved_model(name, tmp_path))
    assert actual == approximate(expected)


def test_a_saved_numeric_auto_model_keeps_its_accuracy(tmp_path):
    error, released_error = (
        sum(abs(float(row["prediction"]) - float(row["actual"])) for row in rows[1:])
        for rows in (
            list(csv.DictReader(text.splitlines()))
            for text in replay_saved_model("regression", tmp_path)
        )
    )
    assert error < MAX_MIGRATED_ERROR_RATIO * released_error
