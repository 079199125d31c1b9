"""Print the summary of a replay as a table."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from streamer.cli.comparison_tables import (
    Row,
    list_comparison_notes,
    list_leaderboard,
    list_slices,
)
from streamer.cli.terminal import MAX_STYLED_ROWS, Terminal
from streamer.core.event_kinds import INFORMATIONAL_KINDS
from streamer.core.formatting import format_count, format_number
from streamer.core.rejections import get_remedy, group_rejections
from streamer.core.timestamps import format_time

_VERDICT_COLORS = {"better": "green", "worse": "red"}
_STYLES = {
    f"against\n{name}": _VERDICT_COLORS for name in ("best rule", "no-change", "mean", "champion")
}
_TEXT_HEADINGS = {"stream", "target", "best\nrule", "model", "slice", "faults", *_STYLES}
_FULL_TABLE_WIDTH = 110
_WIDE_HEADINGS = ("best\nrule", "no-change\nMAE", "against\nmean")
"""Omitted on a narrower terminal, where they would leave no room for the names."""
_MAX_FAULTS_SHOWN = 20
_OPTIONAL_METRICS = {
    "challenger_mae": "the built-in model's MAE",
    "control_mae": "the negative control's MAE",
    "ensemble_spread": "the ensemble's spread",
    "brier": "the Brier score",
    "log_loss": "the log loss",
    "auc": "the AUC",
}


def print_summary(summary: dict[str, Any]) -> None:
    """Print `summary`, a result of `summarize_pipeline`, to standard output."""
    terminal = Terminal()
    if entries := summary["streams"]:
        _print_entries(terminal, entries)
    else:
        terminal.print_lines(["Nothing became a case."])
    terminal.print_lines([*_describe_faults(summary), *_describe_rejections(summary)])
    terminal.print_lines(summary["notices"], style="yellow")


def _print_entries(terminal: Terminal, entries: list[dict[str, Any]]) -> None:
    shown = entries[:MAX_STYLED_ROWS] if terminal.width else entries
    _print_scores(terminal, shown)
    if len(shown) < len(entries):
        terminal.print_lines(_describe_omitted_entries(entries[len(shown) :]))
    terminal.print_lines(["", "A relative MAE below 1 beats no-change."], style="dim")
    for entry in shown:
        name = f"{entry['stream']} {entry['target']}"
        name += "" if entry["horizon"] in (0, 1) else f" at horizon {entry['horizon']}"
        for rows in filter(None, (list_leaderboard(entry), list_slices(entry))):
            terminal.print_lines(["", name], style="bold")
            _print_comparison(terminal, rows)
        if findings := [*list_comparison_notes(entry), *_describe_diagnostics(entry)]:
            terminal.print_lines(f"{name}: {finding}" for finding in findings)


def _describe_omitted_entries(entries: list[dict[str, Any]]) -> Iterator[str]:
    verdicts = Counter(entry["verdict_vs_best"] for entry in entries).most_common()
    counts = ", ".join(f"{count:,} {verdict}" for verdict, count in verdicts)
    yield f"... and {format_count(len(entries), 'more row')}. Against the best rule: {counts}."
    if leak_count := sum(bool(entry.get("leaking_inputs")) for entry in entries):
        yield f"In {leak_count:,} of them, inputs seem to copy the target."
    yield "To see all rows, give --json, or send the output to a file or a pipe."


def _describe_rejections(summary: dict[str, Any]) -> Iterator[str]:
    groups = group_rejections(summary["rejected"], summary["recent_rejections"])
    for reason, cause, count, entries in sorted(groups, key=lambda group: -group.total):
        locations = _format_locations(entries)
        yield f"Rejected {count:,} as {reason}{locations}. {get_remedy(reason, cause)}"


def _describe_faults(summary: dict[str, Any]) -> Iterator[str]:
    counts = sorted(summary["event_counts"].items(), key=lambda item: (-item[1], item[0]))
    if events := [f"{count:,} {kind}" for kind, count in counts if kind not in INFORMATIONAL_KINDS]:
        yield f"Events: {', '.join(events)}. --events writes each one with its details."
    faults = summary["faults"]
    for fault in faults[:_MAX_FAULTS_SHOWN]:
        since = f", since {format_time(fault['since'])}" if fault["since"] is not None else ""
        yield f"{fault['stream']} {fault['field']}: {fault['kind']} holds at the end{since}."
    if len(faults) > _MAX_FAULTS_SHOWN:
        yield f"{len(faults) - _MAX_FAULTS_SHOWN:,} more conditions hold. --json lists them all."


def _describe_diagnostics(row: dict[str, Any]) -> Iterator[str]:
    """Yield a sentence for each diagnostic that has a result in `row`."""
    if leaks := row.get("leaking_inputs"):
        yield f"inputs that seem to copy the target, so the error is understated: {leaks}."
    if collapsed := row.get("collapsed_inputs"):
        yield f"inputs that scaling has made identical: {collapsed}. Try --shared-scale."
    for name, description in _OPTIONAL_METRICS.items():
        if name in row:
            yield f"{description} is {format_number(row[name], '.4g')}."
    if ranked := sorted(row.get("importance", {}).items(), key=lambda item: -item[1]):
        yield (
            "importance: "
            + ", ".join(f"{name} {importance:.3g}" for name, importance in ranked)
            + "."
        )


def _format_locations(entries: list[dict[str, Any]]) -> str:
    entries.sort(key=lambda entry: -entry["count"])
    locations = [": ".join(filter(None, (entry["topic"], entry["field"]))) for entry in entries[:3]]
    return f" ({', '.join(locations + ['...'] * (len(entries) > 3))})" if locations else ""


def _print_scores(terminal: Terminal, entries: list[dict[str, Any]]) -> None:
    omitted = [*_WIDE_HEADINGS] if terminal.width and terminal.width < _FULL_TABLE_WIDTH else []
    if all(entry["horizon"] in (0, 1) for entry in entries):
        omitted.append("horizon")
    rows = [
        {heading: cell for heading, cell in _format_row(entry).items() if heading not in omitted}
        for entry in entries
    ]
    terminal.print_table(
        rows,
        right_aligned=rows[0].keys() - _TEXT_HEADINGS,
        unwrapped=rows[0].keys() - {"stream", "target"},
        styles=_STYLES,
    )


def _print_comparison(terminal: Terminal, rows: list[Row]) -> None:
    texts = [{heading: _format_cell(cell) for heading, cell in row.items()} for row in rows]
    terminal.print_table(texts, right_aligned=rows[0].keys() - _TEXT_HEADINGS, styles=_STYLES)


def _format_cell(cell: str | float | None) -> str:
    if isinstance(cell, str):
        return cell
    return f"{cell:,}" if isinstance(cell, int) else format_number(cell, ".4g")


def _format_row(row: dict[str, Any]) -> dict[str, str]:
    return {
        "stream": row["stream"],
        "target": row["target"],
        "horizon": str(row["horizon"]),
        "against\nbest rule": row["verdict_vs_best"],
        "best\nrule": (row["best_baseline"] or "-").replace("_", "-"),
        "cases": f"{row['cases']:,}",
        "MAE": format_number(row["mae"], ".4g"),
        "no-change\nMAE": format_number(row["baseline_mae"], ".4g"),
        "relative\nMAE": format_number(row["relative_mae"], ".3f"),
        "against\nno-change": row["verdict"],
        "against\nmean": row["verdict_vs_mean"],
        "drifts": str(len(row["drift_at"])),
    }
