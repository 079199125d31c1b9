"""Accuracy and cost of the front ends: `python -m benchmarks.front_ends COMMAND`."""

import time
from pathlib import Path
from typing import Any, get_args

import click
import numpy as np

from benchmarks.motifs import MOTIF_KINDS, generate_motif_series
from benchmarks.sets import (
    geometric_mean,
    mean_error,
    parse_directory_argument,
    print_header,
    print_row,
    read_manifest,
)
from engine import Model, ModelConfig, list_stages
from engine.limits import FrontEndKind
from streamer import Forecaster

KINDS = get_args(FrontEndKind)


def run_forecaster(data: tuple[Any, ...], **options: Any) -> tuple[Model, Any]:
    """Return a model with `options` after it has learned `data`, and its predictions."""
    model = Model(ModelConfig(**options))
    return model, Forecaster.around(model).learn_many(*data).prediction.astype(float)


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command("motifs")
@click.option("--cases", default=20_000, show_default=True)
@click.option("--seeds", default=3, show_default=True)
def compare_on_motifs(cases: int, seeds: int) -> None:
    """Print the MAE over the dense model's, on the second half of each generated series."""
    print_header("motif", *KINDS, "lowest dW/W")
    for name in MOTIF_KINDS:
        errors, ratios = np.zeros((seeds, 1 + len(KINDS))), []
        for seed, column in np.ndindex(errors.shape):
            data, kind = generate_motif_series(name, cases, 100 + seed), (None, *KINDS)[column]
            model, predictions = run_forecaster(data, front_end=kind, seed=seed)
            errors[seed, column] = abs(predictions - data[1])[cases // 2 :].mean()
            ratios += [stage["update_ratio"] for stage in list_stages(model) if kind]
        print_row(name, *map(geometric_mean, errors.T[1:] / errors.T[0]), f"{min(ratios):.2%}")


@main.command("real")
@parse_directory_argument
@click.option("--horizon", default=1, show_default=True)
def compare_on_real_series(directory: Path, horizon: int) -> None:
    """Print the error over the dense model's on each series in DIRECTORY."""
    print_header(f"horizon {horizon}", *KINDS, "lowest dW/W", "highest saturation")
    rows = []
    for series in read_manifest(directory):
        data, classify = series.load(), series.task == "classification"
        runs = [
            run_forecaster(data, front_end=kind, horizon=horizon, classify=classify)
            for kind in (None, *KINDS)
        ]
        dense, *errors = (mean_error(data[1], run[1], series.task) for run in runs)
        rows.append([error / dense for error in errors])
        stages = [stage for model, _ in runs[1:] for stage in list_stages(model)[:-2]]
        ratio, saturation = (
            min(stage["update_ratio"] for stage in stages),
            max(stage["saturation"] for stage in stages),
        )
        print_row(series.name, *rows[-1], f"{ratio:.3%}", f"{saturation:.0%}")
    print_row("geometric mean", *map(geometric_mean, np.transpose(rows)), "", "")


@main.command("cost")
def measure_cost() -> None:
    """Print the CPU time of a case, and the size of a saved model."""
    print_header("front end", "µs, no inputs", "µs, 8 inputs", "KB, no inputs", "KB, 8 inputs")
    values = np.random.default_rng(0).normal(size=(9, 10_000)).cumsum(axis=1)
    run_forecaster((None, values[0, :10]))
    for kind in (None, *KINDS):
        times, sizes = [], []
        for count in (0, 8):
            data = {f"x{n}": values[1 + n] for n in range(count)}, values[0]
            start = time.process_time()
            model, _ = run_forecaster(data, front_end=kind)
            times.append(f"{1e6 * (time.process_time() - start) / len(values[0]):.0f}")
            sizes.append(f"{len(model.dump(False, False)) / 1000:.0f}")
        print_row(kind or "none", *times, *sizes)


if __name__ == "__main__":
    main()
