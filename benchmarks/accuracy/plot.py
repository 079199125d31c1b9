"""Plot of each model's relative error on each series."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

STYLES = {
    "auto": ("#0b6bcb", "o", 70),
    "River forest": ("#d97706", "^", 36),
    "River Bayesian linear": ("#15803d", "s", 30),
    "Vowpal Wabbit": ("#9333ea", "D", 26),
    "classic": ("#6b7280", "x", 36),
}
TICKS = (0.2, 0.3, 0.5, 0.7, 1, 2, 5)


def plot_errors(errors: dict[str, dict[str, float]], path: Path) -> None:
    """Write a PNG of `errors`, keyed by series and then by model, to `path`."""
    matplotlib.rcParams.update({"font.size": 9, "axes.spines.top": 0, "axes.spines.right": 0})
    figure = Figure(figsize=(7.5, 4.4), dpi=130, layout="constrained")
    axes = figure.subplots()
    names = sorted(errors, key=lambda name: -errors[name]["auto"])
    for model, (color, marker, size) in STYLES.items():
        values = [min(errors[name][model], TICKS[-1]) for name in names]
        axes.scatter(values, names, size, color, marker=marker, label=model, alpha=0.85, zorder=3)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xscale("log")
    axes.set_xticks(TICKS, [*map(str, TICKS[:-1]), f"{TICKS[-1]} or more"])
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set_xlabel("MAE over no-change's MAE, one case ahead. Lower is better.")
    axes.grid(axis="y", color="#e5e7eb")
    figure.legend(loc="outside upper center", ncols=len(STYLES), frameon=False)
    figure.savefig(path)
