import json

import numpy as np
import pytest

from benchmarks.motifs import generate_motif_series
from engine import Model
from streamer.streams.saved_model import read_saved_model
from tests.streamer.audit.commands import (
    ERROR,
    LINE,
    A,
    B,
    audit_to_card,
    get_error_message,
    run_command,
    write_table,
)
from tests.support.feeds import read_rows

TIMES = 1_800_000_000 + 60 * np.arange(200) + 86_400 * (np.arange(200) > 170)
IRREGULAR = {
    "time": TIMES,
    "a": ["" if n % 7 == 0 else a for n, a in enumerate(A)],
    "y": ["" if n % 11 == 0 else y for n, y in enumerate(LINE["y"])],
}


def replay_errors(*flags, target="y"):
    run_command("replay", "table.csv", "--target", "y", *flags, "--predictions", "out.csv")
    rows = [row for row in read_rows("out.csv") if row["prediction"] and row["target"] == target]
    return np.array([abs(float(row["prediction"]) - float(row["actual"])) for row in rows])


@pytest.mark.parametrize(
    ("columns", "flags"),
    [
        (LINE, ["--horizon", 0]),
        (LINE, ["--horizon", 0, "--model", "classic"]),
        (IRREGULAR, ["--horizon", 3, "--seed", 5]),
        (LINE, ["--horizon", 1, "--front-end", "hybrid", "--front-end-rows", 2000]),
    ],
)
def test_the_cards_error_is_that_of_replay_on_the_test_rows(columns, flags):
    card = audit_to_card(columns, *flags)
    errors = replay_errors("--shape", 4, *flags)[-card["scored"] :]
    assert card["mae"] == pytest.approx(errors.mean(), rel=1e-9)
    last_fold = card["folds"][-1]
    assert last_fold["mae"] == pytest.approx(errors[-last_fold["test_rows"] :].mean(), rel=1e-9)


def test_a_row_that_lacks_one_target_is_still_a_case_of_the_other():
    columns = {
        "a": A,
        "y": LINE["y"],
        "z": ["" if n < 60 and n % 3 else b for n, b in enumerate(B)],
    }
    flags = "--target", "z", "--inputs", "a", "--horizon", 0
    card = audit_to_card(columns, "--target", "y", *flags)
    for target, mae in card["mae_by_target"].items():
        errors = replay_errors("--shape", 4, *flags, target=target)
        assert mae == pytest.approx(errors[-card["scored"] :].mean(), rel=1e-9)


def test_the_search_finds_a_front_end_for_a_motif_and_saves_it():
    inputs, y = generate_motif_series("presence", 7000, seed=2)
    path = write_table({name: values[:6000] for name, values in (inputs | {"y": y}).items()})
    flags = "--horizon", 1, "--iterations", 2, "--ensemble", 0, "--no-leak-check", "--json"
    card = json.loads(run_command("audit", path, *flags, "--weights-per-row", 0.01, "--save", "m"))
    assert card["verdict_vs_best"] == "better"
    assert [entry["front_end"] for entry in card["live"]["search"][-3:]] == [
        "conv",
        "lstm",
        "hybrid",
    ]
    assert card["live"]["stages"][0]["update_ratio"] > 1e-4
    assert Model.load(read_saved_model("m").models["y"]).config.front_end == card["front_end"]

    write_table({name: values[6000:] for name, values in (inputs | {"y": y}).items()})
    warm, cold = replay_errors("--model", "m"), replay_errors("--front-end", card["front_end"])
    assert warm.mean() < 0.9 * cold.mean()
    other = "lstm" if card["front_end"] == "conv" else "conv"
    assert f"--front-end is {other}, but" in get_error_message(
        "replay", "table.csv", "--model", "m", "--front-end", other
    )


def test_the_search_does_not_read_the_test_rows():
    def run_search(y):
        flags = "--iterations", 2, "--ensemble", 0, "--no-leak-check", "--json"
        return json.loads(run_command("audit", write_table(LINE | {"y": y}), *flags))["live"]

    first, second = run_search(LINE["y"]), run_search(np.r_[LINE["y"][:152], B[152:]])
    assert len(first["search"]) > 1
    assert (first["search"], first["hidden"]) == (second["search"], second["hidden"])
    assert next(iter(first["importance"])) == "a"


def test_a_calendar_pattern_that_only_the_live_model_reads_is_signal():
    random = np.random.default_rng(0)
    hours = np.cumsum(random.integers(1, 4, 1500))
    y = random.normal(size=24)[hours % 24] + 0.1 * random.normal(size=1500)
    inputs = random.normal(size=1500)
    y += np.roll(inputs, 1) - np.roll(inputs, 2)
    card = audit_to_card(
        {"time": 1_800_000_000 + 3600 * hours, "a": inputs, "y": y}, "--horizon", 1
    )
    assert card["live"]["signal"]
    assert card["mae"] < card["reference"]["mae"]


def test_the_targets_own_past_is_no_signal_at_horizon_zero():
    card = audit_to_card({"a": A, "y": np.sin(np.arange(200) / 5) + 0.01 * ERROR})
    assert card["baselines"]["no_change"]["beaten"]
    assert (card["signal"], card["verdict_vs_best"]) == (False, "undecided")


def test_signal_that_needs_many_passes_is_not_credited_to_the_live_model():
    y = np.sign(A * B) + 0.1 * ERROR
    card = audit_to_card({"a": A, "b": B, "y": y}, "--shape", 8, "--iterations", 200)
    assert card["reference"]["mae"] < 0.7 * card["mae"]
    assert card["signal"]
    assert card["verdict_vs_best"] != "better"
    assert card["verdict"].startswith("Signal, not yet learned")
