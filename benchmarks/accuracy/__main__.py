"""Accuracy on real series, as MAE over no-change's MAE. DIRECTORY is described in `sets.py`."""

from pathlib import Path

import click
import numpy as np

from benchmarks.accuracy import stress
from benchmarks.accuracy.path_peers import FORECASTERS
from benchmarks.accuracy.paths import report_paths
from benchmarks.accuracy.short_series import report_short_series
from benchmarks.sets import (
    Series,
    geometric_mean,
    mean_error,
    parse_directory_argument,
    print_header,
    print_row,
    read_manifest,
)
from engine.execution.model import Model
from engine.features.components import AUTO_COMPONENTS
from engine.models.config import ModelConfig
from streamer import Forecaster
lazy from benchmarks.accuracy import peers
lazy from benchmarks.accuracy.plot import plot_errors

OURS = ("auto", "classic")

parse_models_option = click.option(
    "--model",
    "models",
    type=click.Choice(list(FORECASTERS)),
    multiple=True,
    default=list(FORECASTERS),
    help="A model to run. Repeatable.",
)


def measure_errors(series: Series, horizon: int, cache: Path | None) -> dict[str, float]:
    """Return the mean error of no-change, our models and the peers on `series` at `horizon`.

    The peers' predictions are stored in the directory `cache`, if it is given.
    """
    inputs, y, times = series.load()
    predictions = {"no-change": peers.lag_values(y, max(horizon, 1))}
    for model in OURS:
        predictions[model] = series.replay("--horizon", horizon, "--model", model)["prediction"]
    regression = series.task == "regression"
    for name in peers.REGRESSORS if regression else peers.CLASSIFIERS:
        cache_path = cache and cache / f"{series.name} {horizon} {name}.npy"
        if cache_path and cache_path.exists():
            predictions[name] = np.load(cache_path)
            continue
        predict = peers.predict_regression if regression else peers.predict_classes
        predictions[name] = predict(name, inputs, y, times, horizon)
        if cache_path:
            np.save(cache_path, predictions[name])
    return {name: mean_error(y, values, series.task) for name, values in predictions.items()}


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command("compare")
@parse_directory_argument
@click.option("--plot", "plot_path", type=Path, help="Draw horizon 1 into this PNG file.")
@click.option(
    "--cache", type=Path, help="A directory that keeps the peers' predictions between runs."
)
def compare_with_peers(directory: Path, plot_path: Path | None, cache: Path | None) -> None:
    """Compare our models with River and Vowpal Wabbit. The peers take about ten minutes."""
    for horizon in (1, 6, 24):
        print_header(f"horizon {horizon}", *OURS, *peers.REGRESSORS)
        table = {}
        for series in read_manifest(directory, "regression"):
            errors = measure_errors(series, horizon, cache)
            baseline = errors.pop("no-change")
            table[series.name] = {name: error / baseline for name, error in errors.items()}
            print_row(series.name, *table[series.name].values())
        columns = zip(*(row.values() for row in table.values()), strict=True)
        print_row("geometric mean", *map(geometric_mean, columns))
        if plot_path and horizon == 1:
            plot_errors(table, plot_path)
    print_header("error rate", "horizon", "no-change", *OURS, *peers.CLASSIFIERS)
    for series in read_manifest(directory, "classification"):
        for horizon in (0, 1):
            rates = measure_errors(series, horizon, cache).values()
            print_row(series.name, horizon, *(f"{rate:.2%}" for rate in rates))


@main.command("paths")
@parse_directory_argument
@parse_models_option
@click.option("--cache", type=Path, help="A directory that keeps the peers' predictions.")
def compare_paths(directory: Path, models: tuple[str, ...], cache: Path | None) -> None:
    """Compare six horizons of `auto` with seasonal naive, LightGBM and Chronos-2."""
    report_paths(read_manifest(directory, "regression"), models, cache)


@main.command("short")
@parse_models_option
def compare_short_series(models: tuple[str, ...]) -> None:
    """Compare the same models on short generated series without timestamps, 48 cases ahead."""
    report_short_series(models)


@main.command("parts")
@parse_directory_argument
def run_ablation(directory: Path) -> None:
    """Ablation: `auto` with each of its components disabled in turn."""
    data = [series.load() for series in read_manifest(directory, "regression")]
    variants = {"nothing": {}} | {
        component: {"without": (component,)} for component in AUTO_COMPONENTS
    }
    print_header("without", "horizon 1", "worst series", "horizon 24", "worst series")
    for name, options in (variants | {"decay": {"weight_decay": 0.0}}).items():
        cells = []
        for horizon in (1, 24):
            scores = []
            for inputs, y, times in data:
                model = Forecaster.around(Model(ModelConfig(horizon=horizon, **options)))
                result = model.learn_many(inputs, y, times)
                scores.append(mean_error(y, result.prediction) / mean_error(y, result.baseline))
            cells += geometric_mean(scores), max(scores)
        print_row(name, *cells)


@main.command("stress")
@parse_directory_argument
@click.option("--cases", default=10_000_000, help="Training cases before the new regime.")
def run_stress(directory: Path, cases: int) -> None:
    """Random walks, spikes, extreme units, and a new regime after many others."""
    stress.report_random_walks()
    stress.report_disturbances(read_manifest(directory, "regression"))
    stress.report_plasticity(cases, trials=40)


main()
