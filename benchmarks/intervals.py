"""Coverage and sharpness of the 90% intervals: `python -m benchmarks.intervals DIRECTORY`.

The interval score is the width plus 20 times any miss. The reference is no-change plus or minus the
90th percentile of its last 500 absolute errors.
"""

from pathlib import Path

import click
import numpy as np

from benchmarks.sets import (
    SKIPPED,
    geometric_mean,
    parse_directory_argument,
    print_header,
    print_row,
    read_manifest,
)
from engine.jit.decorators import Floats

WINDOW = 500


def compute_interval_score(actual: Floats, lower: Floats, upper: Floats) -> float:
    miss = np.maximum(lower - actual, 0) + np.maximum(actual - upper, 0)
    return float(np.mean((upper - lower + 20 * miss)[SKIPPED:]))


def compute_reference_score(actual: Floats, baseline: Floats, horizon: int) -> float:
    errors = np.abs(actual - baseline)
    known = np.maximum(np.arange(len(errors)) - horizon + 1, 1)
    reach = np.array([np.quantile(errors[max(end - WINDOW, 0) : end], 0.9) for end in known])
    return compute_interval_score(actual, baseline - reach, baseline + reach)


@click.command()
@parse_directory_argument
@click.option("--horizon", default=1, type=click.IntRange(1, SKIPPED), show_default=True)
def main(directory: Path, horizon: int) -> None:
    print_header("set", "coverage", "interval score over the reference's")
    ratios = []
    for series in read_manifest(directory, "regression"):
        run = series.replay("--horizon", horizon)
        issued = ~np.isnan(run["lower"])
        actual, baseline, lower, upper = (
            run[name][issued] for name in ("actual", "baseline", "lower", "upper")
        )
        coverage = np.mean((lower <= actual) & (actual <= upper))
        ratio = compute_interval_score(actual, lower, upper) / compute_reference_score(
            actual, baseline, horizon
        )
        ratios.append(ratio)
        print_row(series.name, f"{coverage:.1%}", ratio)
    print_row("geometric mean", "", geometric_mean(ratios))


if __name__ == "__main__":
    main()
