import pytest

from streamer.cli.summary_table import print_summary
from streamer.cli.terminal import MAX_STYLED_ROWS, Terminal, align_table

ENTRY = {
    "target": "temp",
    "horizon": 1,
    "best_baseline": "no_change",
    "cases": 1200,
    "drift_at": [],
    **dict.fromkeys(("verdict", "verdict_vs_best", "verdict_vs_mean"), "better"),
    **dict.fromkeys(("mae", "baseline_mae", "relative_mae"), 0.5),
}


def print_entries(entry_count):
    entries = [ENTRY | {"stream": f"kiln/{index}"} for index in range(entry_count)]
    entries[-1] |= {"verdict_vs_best": "worse", "leaking_inputs": "copy"}
    lists = {name: [] for name in ("faults", "notices", "recent_rejections")}
    print_summary({"streams": entries, "event_counts": {}, "rejected": {}} | lists)


@pytest.fixture
def emulate_terminal(monkeypatch):
    for name, value in {"TTY_COMPATIBLE": "1", "TERM": "dumb", "COLUMNS": "120"}.items():
        monkeypatch.setenv(name, value)


def test_a_pipe_gets_every_row(capsys):
    print_entries(MAX_STYLED_ROWS + 3)
    output = capsys.readouterr().out
    assert output.count(" 1,200 ") == MAX_STYLED_ROWS + 3
    assert f"kiln/{MAX_STYLED_ROWS + 2} temp: inputs that seem to copy the target" in output


def test_a_terminal_gets_the_totals_of_the_omitted_rows(emulate_terminal, capsys):
    print_entries(MAX_STYLED_ROWS + 3)
    output = capsys.readouterr().out
    assert output.count(" 1,200 ") == MAX_STYLED_ROWS
    assert "3 more rows. Against the best rule: 2 better, 1 worse." in output
    assert "In 1 of them, inputs seem to copy the target." in output


def test_both_renderers_escape_and_align_cells_equally(emulate_terminal, capsys):
    rows = [{"name": "温度", "case\ncount": "7"}, {"name": "[red]\x1b", "case\ncount": "1,200"}]
    Terminal().print_table(rows, right_aligned=["case\ncount"])
    expected = [
        "            case",
        "name       count",
        "────────────────",
        "温度           7",
        "[red]\\x1b  1,200",
    ]
    assert align_table(rows, ["case\ncount"]) == expected
    assert capsys.readouterr().out.splitlines() == expected
