"""Streamer's speed relative to the peer (River) or another checkout. The sides alternate."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

from benchmarks.speed import features, horizons, live, offline, scaling
from benchmarks.speed.harness import TRANSPORTS
from benchmarks.speed.messages import FEEDS
from benchmarks.speed.sides import Side, select_sides

transport_option = click.option(
    "--transport", "transports", type=click.Choice(TRANSPORTS), multiple=True, default=TRANSPORTS
)


def add_side_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add --baseline and --no-peer to `command`, which receives them as its `sides` argument."""

    @click.option(
        "--baseline",
        metavar="CHECKOUT",
        type=click.Path(exists=True, file_okay=False, path_type=Path),
        help="Also run this checkout of Streamer, and print our speed relative to it.",
    )
    @click.option("--peer/--no-peer", default=True, help="--no-peer requires --baseline.")
    @wraps(command)
    def run_with_sides(baseline: Path | None, peer: bool, **options: Any) -> None:
        if not (baseline or peer):
            raise click.UsageError("--no-peer requires --baseline.")
        # Otherwise Python would import the installed package, and compare it under a wrong name.
        if baseline and not (baseline / "streamer/__main__.py").is_file():
            raise click.UsageError(f"--baseline: {baseline} has no streamer/__main__.py.")
        command(sides=select_sides(baseline, peer), **options)

    return run_with_sides


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command("throughput")
@transport_option
@click.option("--turns", default=10, type=click.IntRange(1))
@click.option(
    "--burst",
    default=50_000,
    type=click.IntRange(4),
    help="Messages per turn: a quarter for wide feeds, and at least 10 per stream.",
)
@click.option("--feed", "names", type=click.Choice([feed.name for feed in FEEDS]), multiple=True)
@add_side_options
def run_throughput(
    sides: list[Side], transports: list[str], turns: int, burst: int, names: list[str]
) -> None:
    """Messages per CPU second, memory and scrape time."""
    feeds = [feed for feed in FEEDS if not names or feed.name in names]
    for transport in transports:
        live.report_throughput(sides, transport, feeds, turns, burst)


@main.command("steady")
@transport_option
@click.option("--seconds", default=15)
def run_steady(transports: list[str], seconds: int) -> None:
    """CPU use and the latency from message to metric at 1,000 messages per second."""
    for transport in transports:
        live.report_steady_load(transport, seconds)


@main.command("start")
def run_startup() -> None:
    """Seconds until ready, with an empty and a filled compile cache."""
    live.report_startup()


@main.command("replay")
@click.option("--rounds", default=3, type=click.IntRange(1))
@click.option("--rows", "row_counts", default=[1000, 500_000], multiple=True)
@add_side_options
def run_replay(sides: list[Side], row_counts: list[int], rounds: int) -> None:
    """`streamer replay` on each file format."""
    for row_count in row_counts:
        offline.report_replay(sides, row_count, rounds)


@main.command("horizons")
def run_horizons() -> None:
    """CPU time and memory of 24 horizons, relative to one."""
    horizons.report_horizons()


@main.command("features")
@click.option(
    "--rows",
    "row_count",
    default=50_000,
    type=click.IntRange(2500),
    help=f"The rows of the large input. The small one has 1 in {features.SIZE_RATIO} of them.",
)
@click.option("--only", "name_filter", default="", help="Text that a feature's name must hold.")
def run_features(row_count: int, name_filter: str) -> None:
    """CPU time of each payload format, feature and command, on a small and a large input."""
    features.report_features(row_count, name_filter)


@main.command("scaling")
@click.option(
    "--messages",
    "message_count",
    default=30_000,
    type=click.IntRange(300),
    help="The messages of the smaller runs. The rows for fields use a part of them.",
)
def run_scaling(message_count: int) -> None:
    """CPU time and memory of ten times the messages, streams, fields and horizons."""
    scaling.report_scaling(message_count)


@main.command("api")
@click.option("--cases", "case_counts", default=[1000, 20_000], multiple=True)
@add_side_options
def run_api(sides: list[Side], case_counts: list[int]) -> None:
    """The Python API."""
    for case_count in case_counts:
        offline.report_api(sides, case_count)


main()
