import json
from pathlib import Path

import numpy as np
import pytest

from tests.streamer.audit.commands import (
    ERROR,
    LINE,
    QUICK,
    A,
    B,
    audit_to_card,
    get_error_message,
    run_command,
    write_table,
)


def test_a_file_without_inputs_gets_lags_at_horizon_one():
    card = audit_to_card({"y": np.sin(np.arange(200) / 3)})
    assert (card["horizon"], card["inputs"][0], card["signal"]) == (1, "y[t-1]", True)


def test_no_change_is_the_target_a_horizon_earlier():
    card = audit_to_card({"a": A, "y": np.arange(200)}, "--horizon", 4)
    assert (card["horizon"], card["baseline_mae"]) == (4, 4)


def test_several_targets_share_one_network_and_keep_their_units():
    card = audit_to_card(LINE | {"z": 1000 * B}, "--target", "y", "--target", "z")
    assert (card["shape"], card["signal"]) == ([2, 4, 2], True)
    assert card["mae_by_target"]["y"] < 1 < card["mae_by_target"]["z"] < 300
    assert "z " in card["checks"][1]["finding"]


@pytest.mark.parametrize(
    ("target", "flags", "kind", "labels"),
    [
        (A, [], "linear", None),
        (A, ["--sigmoid"], "sigmoid", None),
        (1 * (A > 0), [], "sigmoid", ["0", "1"]),
        (1 * (A > 0), ["--linear"], "linear", ["0", "1"]),
        (np.where(A > 0, "warm", "cold"), [], "sigmoid", ["cold", "warm"]),
        (np.digitize(A, [-0.5, 0.5]), ["--task", "classification"], "sigmoid", ["0", "1", "2"]),
    ],
)
def test_output_activation_depends_on_target_unless_forced(target, flags, kind, labels):
    card = audit_to_card({"a": A, "y": target}, *flags)
    assert (card["output"], card["labels"] and sorted(card["labels"])) == (kind, labels)
    assert (card["signal"], card["inputs"]) == (True, ["a"])


def test_classic_trains_without_plateau_scheduler():
    card = audit_to_card(LINE, "--model", "classic")
    assert card["signal"]
    assert (card["training"]["passes"], card["training"]["boosts"]) == (20, 0)


def test_ensemble_members_use_the_files_input_and_output_widths():
    audit_to_card(LINE, "--save", "model")
    members = audit_to_card(LINE, "--ensemble", "9-5-3-9,model,2-1")["ensemble"]["members"]
    assert [member["shape"] for member in members] == [[2, 5, 3, 1], [2, 4, 1], [2, 1]]
    assert audit_to_card(LINE, "--ensemble", 0)["ensemble"] is None


def test_excluded_rows_and_fields_are_reported():
    with_gaps = {
        "note": [f"n{n}" for n in range(200)],
        "a": [*A[:195], *[""] * 5],
        "y": [-200, -200, *LINE["y"][2:]],
    }
    card = audit_to_card(with_gaps, "--missing", -200)
    notices = " ".join(card["notices"])
    assert (card["rows"], card["inputs"]) == (198, ["a"])
    assert all(part in notices for part in ("Left out 2 rows", "inputs: note", "5 in a"))


def test_decimal_comma_csv_and_json_lines_give_the_same_card():
    plain = audit_to_card(LINE)
    text = Path("table.csv").read_text().replace(",", ";").replace(".", ",")
    Path("table.csv").write_text(text, encoding="utf-8-sig", newline="\r\n")
    rows = zip(*LINE.values(), strict=True)
    records = (json.dumps(dict(zip(LINE, row, strict=True))) for row in rows)
    Path("table.jsonl").write_text("\n".join(records))
    for path in ("table.csv", "table.jsonl"):
        assert (
            json.loads(run_command("audit", path, *QUICK, "--json")) | {"stream": "table"} == plain
        )


def test_stream_option_selects_among_several_streams():
    columns = {"device": ["p", "q"] * 100} | LINE
    assert "--stream" in get_error_message("audit", write_table(columns), "--key", "device")
    assert audit_to_card(columns, "--key", "device", "--stream", "table[device=q]")["rows"] == 100


@pytest.mark.parametrize(
    ("columns", "flags", "message"),
    [
        (LINE, ["--target", "yy"], "has no field 'yy'"),
        (LINE, ["--inputs", "a,b,y"], "Every field is an input"),
        (LINE, ["--task", "classification", "--inputs", "y"], "needs the field with the classes"),
        (LINE, ["--horizon", 50], "needs 312 rows with y, and the file has 200"),
        (LINE, ["--ensemble", 1], "--ensemble takes 2 to"),
        (LINE, ["--ensemble", "2-0-1,2-1"], "2-0-1 must have"),
        (LINE, ["--ensemble", "2-1,table.csv"], "table.csv is not a model"),
        (LINE, ["--weights-per-row", "nan"], "--weights-per-row"),
        (LINE, ["--save", "table.csv"], "the file that is being read"),
        (LINE, ["--save", "out", "--report", "out"], "the same file"),
        (LINE, ["--report", "nowhere/card.html"], "a directory that exists"),
        ({"a": A[:3], "y": ERROR[:3]}, [], "needs 5 rows"),
        ({"a": [], "y": []}, [], "no rows"),
        ({f"x{n}": A for n in range(102)}, [], "at most 100, not 101"),
    ],
)
def test_invalid_input_is_rejected_with_reason(columns, flags, message):
    before = Path(write_table(columns)).read_bytes()
    assert message in get_error_message("audit", "table.csv", *flags)
    assert Path("table.csv").read_bytes() == before
