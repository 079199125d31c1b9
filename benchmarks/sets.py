"""The real series in a data directory.

It holds CSV files and a `manifest.json` that lists each one's name, file, task, target and inputs.
A column named `time` has ISO 8601 times.
"""

import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click
import numpy as np
import pyarrow.csv

from engine.jit.decorators import Floats

SKIPPED = 100
"""Warm-up cases, which are excluded from every figure."""

parse_directory_argument = click.argument(
    "directory", type=click.Path(exists=True, file_okay=False, path_type=Path)
)


@dataclass(frozen=True)
class Series:
    """One entry of the manifest."""

    name: str
    path: Path
    task: str
    target: str
    inputs: tuple[str, ...]

    def load(self) -> tuple[dict[str, Floats], Floats, Floats | None]:
        """Return the inputs, target and times of the rows that have a target."""
        table = pyarrow.csv.read_csv(self.path)
        table = table.filter(table[self.target].is_valid())
        columns = {name: table[name].to_numpy().astype(float) for name in self.inputs}
        times = None
        if "time" in table.column_names:
            times = table["time"].to_numpy().astype("datetime64[ms]").astype(float) / 1000
        return columns, table[self.target].to_numpy().astype(float), times

    def replay(self, *options: Any) -> dict[str, Floats]:
        """Run `streamer replay` with `options`, and return its numeric prediction columns."""
        with TemporaryDirectory() as temp_directory:
            output_path = Path(temp_directory, "predictions.csv")
            command = [
                sys.executable,
                "-m",
                "streamer",
                "replay",
                self.path,
                "--predictions",
                output_path,
            ]
            command += ["--target", self.target, "--inputs", ",".join(self.inputs)]
            command += ["--task", self.task, *options]
            subprocess.run([*map(str, command)], check=True, capture_output=True)
            table = pyarrow.csv.read_csv(output_path)
        names = ("actual", "prediction", "baseline", "lower", "upper")
        return {name: table[name].cast("float64").to_numpy() for name in names}


def read_manifest(directory: Path, task: str | None = None) -> list[Series]:
    """Return the series in `directory`, or only those of `task` if it is given."""
    return [
        Series(e["name"], directory / e["file"], e["task"], e["target"], tuple(e["inputs"]))
        for e in json.loads((directory / "manifest.json").read_text())
        if task in (None, e["task"])
    ]


def mean_error(actual: Floats, prediction: Floats, task: str = "regression") -> float:
    """Return the MAE of `prediction` against `actual`, or the error rate if `task` has classes."""
    errors = abs(actual - prediction)[SKIPPED:]
    return float(np.mean(errors if task == "regression" else errors != 0))


def geometric_mean(values: Any) -> float:
    """Return the geometric mean of the positive `values`."""
    return float(np.exp(np.mean(np.log(values))))


def print_row(*cells: Any) -> None:
    """Print `cells` as one row of a Markdown table."""
    print("|", " | ".join(f"{c:.3f}" if isinstance(c, float) else str(c) for c in cells), "|")


def print_header(*names: Any) -> None:
    """Print the header of a Markdown table with the columns `names`."""
    print()
    print_row(*names)
    print_row(*["---"] * len(names))
