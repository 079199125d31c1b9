"""A warm start against a cold one: `python -m benchmarks.audit_warm_start DIRECTORY`.

The first half of each set is audited and saved. The next 500 cases are then replayed from the saved
model, from a new one of the same shape, and from a new one of the default shape.
"""

import csv
import json
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click
from click.testing import CliRunner

from benchmarks.sets import (
    Series,
    geometric_mean,
    parse_directory_argument,
    print_header,
    print_row,
    read_manifest,
)
from streamer.cli.main import main as streamer

CASES = 500


def run_command(*arguments: object) -> Any:
    """Run `streamer` with `arguments` and --json, and return the parsed output."""
    result = CliRunner().invoke(streamer, [*map(str, arguments), "--json"], catch_exceptions=False)
    if result.exit_code:
        raise click.ClickException(result.output)
    return json.loads(result.stdout)


def split_file(source: Path, target: str, past: Path, future: Path) -> None:
    """Split the rows of `source` that have `target`: half to `past`, the next CASES to `future`."""
    header, *rows = csv.reader(source.read_text().splitlines())
    cases = [row for row in rows if row[header.index(target)]]
    half = len(cases) // 2
    # The first case of a replay only initializes no-change, and is not scored.
    for path, part in ((past, cases[:half]), (future, cases[half : half + CASES + 1])):
        with path.open("w", newline="") as file:
            csv.writer(file).writerows([header, *part])


def compare_starts(series: Series, temp_directory: Path) -> tuple[Any, list[float]]:
    """Return the card of `series` and its three relative MAEs. Files go in `temp_directory`."""
    past = temp_directory / "past.csv"
    future = temp_directory / "future.csv"
    model = temp_directory / "model"
    split_file(series.path, series.target, past, future)
    flags = ["--target", series.target, "--inputs", ",".join(series.inputs)]
    flags += ["--task", series.task, "--horizon", "1"]
    card = run_command("audit", past, *flags, "--ensemble", 0, "--no-leak-check", "--save", model)
    shape = ",".join(map(str, card["shape"][1:-1]))
    same = [*flags, "--shape", shape]
    if card["front_end"]:
        rows = card["live"]["front_end_rows"]
        same += ["--front-end", card["front_end"], "--front-end-rows", rows]
    starts = ["--model", model], same, flags
    return card, [
        run_command("replay", future, *start_flags)["streams"][0]["relative_mae"]
        for start_flags in starts
    ]


@click.command()
@parse_directory_argument
def main(directory: Path) -> None:
    """Print the relative MAE of warm and cold starts on each set in DIRECTORY."""
    print_header("set", "signal", "shape", "warm", "cold", "cold, default shape")
    rows = []
    for series in read_manifest(directory):
        with TemporaryDirectory() as temp_directory:
            card, errors = compare_starts(series, Path(temp_directory))
        shape = "-".join(map(str, card["shape"]))
        print_row(series.name, "yes" if card["signal"] else "no", shape, *errors)
        if all(errors):  # There is no ratio where no-change makes no error.
            rows.append(errors)
    print_row("geometric mean", "", "", *map(geometric_mean, zip(*rows, strict=True)))


if __name__ == "__main__":
    main()
