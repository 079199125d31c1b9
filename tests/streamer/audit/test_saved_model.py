import json
from pathlib import Path

import numpy as np
import pytest

from streamer.audit.saving import load_network
from tests.streamer.audit.commands import (
    LINE,
    A,
    B,
    audit_to_card,
    get_error_message,
    run_command,
    write_table,
)
from tests.support.feeds import read_rows

TIMES = 1_800_000_000 + 60 * np.arange(200)


def write_rows(columns, rows, path="next.csv"):
    return write_table({name: values[rows] for name, values in columns.items()}, path)


def replay_to_summary(path, *flags):
    return json.loads(run_command("replay", path, *flags, "--json"))


@pytest.mark.parametrize("flags", [[], ["--model", "classic"], ["--sigmoid", "--shared-scale"]])
def test_a_saved_network_reloads_to_the_same_predictions(flags):
    card = audit_to_card(LINE, "--save", "model", *flags)
    network, names = load_network("model")
    rows = card["folds"][-1]["test_rows"]
    predictions = network.predict(np.column_stack([LINE[name] for name in names])[-rows:])
    assert predictions[:, 0].tolist() == card["reference"]["trace"]["prediction"][-rows:]


@pytest.mark.parametrize("model", ["auto", "classic"])
def test_a_warm_start_beats_a_cold_one_and_inherits_no_score(model):
    audit_to_card(
        {name: values[:170] for name, values in LINE.items()}, "--save", "m", "--model", model
    )
    rest = write_rows(LINE, slice(170, None))
    (warm,) = replay_to_summary(rest, "--model", "m")["streams"]
    cold_flags = "--target", "y", "--horizon", 0, "--shape", 4, "--model", model
    (cold,) = replay_to_summary(rest, *cold_flags)["streams"]
    assert warm["mae"] < 0.8 * cold["mae"]
    for name in ("target", "cases", "scored", "baseline_mae", "mean_mae"):
        assert warm[name] == cold[name]


def test_saved_model_sets_horizon_and_matches_inputs_by_name():
    audit_to_card(LINE, "--horizon", 3, "--inputs", "a", "--save", "model")
    shuffled = {"y": LINE["y"], "extra": B, "a": A}
    for columns, out in ((LINE, "first.csv"), (shuffled, "second.csv")):
        replay_to_summary(
            write_table(columns, "next.csv"), "--model", "model", "--predictions", out
        )
    rows = read_rows("first.csv")
    assert rows == read_rows("second.csv")
    assert [row["baseline"] for row in rows[:4]] == ["", "", "", rows[0]["actual"]]


def test_class_codes_do_not_depend_on_arrival_order():
    columns = {"a": A, "y": np.where(A > 0, "warm", "cold")}
    audit_to_card(columns, "--save", "model")
    other_first = int(np.argmax(columns["y"] != columns["y"][0]))
    rest = write_rows(columns, slice(other_first, other_first + 60))
    assert replay_to_summary(rest, "--model", "model")["streams"][0]["mae"] < 0.15


def test_model_without_hidden_layers_warm_starts():
    assert audit_to_card(LINE, "--shape", "", "--save", "model")["shape"] == [2, 1]
    assert replay_to_summary("table.csv", "--model", "model")["streams"][0]["relative_mae"] < 0.5


def test_verdict_is_withheld_on_training_period():
    audit_to_card({"time": TIMES} | LINE, "--save", "model")
    again = replay_to_summary("table.csv", "--model", "model")
    later = replay_to_summary(write_table({"time": TIMES + 12_000} | LINE), "--model", "model")
    assert again["streams"][0]["verdict"] == "undecided"
    assert "was trained on the period" in again["notices"][0]
    assert later["streams"][0]["verdict"] == "better"


def test_training_file_without_times_is_detected_by_fingerprint():
    audit_to_card(LINE, "--save", "model")
    reordered = write_table(dict(reversed(LINE.items())), "again.csv")
    backwards = write_rows(LINE, slice(None, None, -1))
    for path, verdict in ((reordered, "undecided"), (backwards, "better")):
        assert replay_to_summary(path, "--model", "model")["streams"][0]["verdict"] == verdict


@pytest.mark.parametrize(
    ("columns", "flags", "message"),
    [
        ({"a": A, "y": B}, [], "--model model: next.csv has no field 'b'"),
        ({"a": A, "b": B}, [], "has no field 'y'"),
        (LINE, ["--horizon", 2], "--horizon is 2, but the model has 0"),
        (LINE, ["--inputs", "a"], "--inputs is a, but the model has a,b"),
        (LINE, ["--target", "a"], "--target is a, but the model has y"),
        (LINE, ["--shape", 9], "--shape is 9, but the model has 4"),
        (LINE, ["--task", "classification"], "but the model has regression"),
    ],
)
def test_incompatible_table_error_names_the_difference(columns, flags, message):
    audit_to_card(LINE, "--save", "model")
    assert message in get_error_message(
        "replay", write_table(columns, "next.csv"), "--model", "model", *flags
    )


def test_notice_names_the_missing_input():
    audit_to_card(LINE, "--save", "model")
    Path("feed.jsonl").write_text("".join(f'{{"a": {a}, "y": {3 * a}}}\n' for a in A))
    (notice,) = replay_to_summary("feed.jsonl", "--model", "model")["notices"]
    assert "reads b, which feed has not sent" in notice


def test_text_input_counts_as_missing_but_late_input_does_not():
    audit_to_card(LINE, "--save", "model")
    columns = LINE | {"a": ["", *A[1:]], "b": ["off duty"] * 200}
    (notice,) = replay_to_summary(write_table(columns, "next.csv"), "--model", "model")["notices"]
    assert "reads b, which next has not sent" in notice


def test_missing_or_corrupt_model_is_rejected():
    audit_to_card(LINE, "--save", "model")
    Path("cut").write_bytes(Path("model").read_bytes()[:-100])
    for path, message in (("cut", "damaged"), ("table.csv", "not a model"), ("clasic", "classic")):
        assert message in get_error_message("replay", "table.csv", "--model", path)
