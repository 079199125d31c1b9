"""The CPU time of each feature and command, on a small and a large input."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.sets import print_header, print_row
from benchmarks.speed.commands import Usage, measure_command, measure_replay
from benchmarks.speed.feature_inputs import ROWS_PER_SAVED_STREAM, FeatureInputs
from benchmarks.speed.harness import open_zeromq_sender
from benchmarks.speed.messages import Feed

PLAIN_REPLAY = "plain CSV"
SIZE_RATIO = 50
"""The rows of the large input for each row of the small one."""
ROWS_PER_AUDITED_ROW = 5
MESSAGES_PER_PROBED_TOPIC = 10
PROBE_SECONDS = 2

type Measurement = tuple[str, int, float]
"""A name, the number of rows, and the CPU seconds."""


def report_features(row_count: int, name_filter: str) -> None:
    """Print the cost of the features whose names hold `name_filter`, up to `row_count` rows."""

    def is_selected(name: str) -> bool:
        return name == PLAIN_REPLAY or name_filter in name

    with TemporaryDirectory() as small_directory, TemporaryDirectory() as large_directory:
        small = FeatureInputs(Path(small_directory), row_count // SIZE_RATIO)
        large = FeatureInputs(Path(large_directory), row_count)
        measure_replay(*small.write_table())  # Fill the compile cache before any timing.
        headings = "rows", "CPU seconds", "µs a row", "µs a further row"
        print_header("replay", *headings, "over plain CSV")
        plain_seconds: tuple[float, float] | None = None
        for first, second in zip(
            *(_measure_replays(inputs, is_selected) for inputs in (small, large)), strict=True
        ):
            plain_seconds = plain_seconds or (first[2], second[2])
            ratios = f"{first[2] / plain_seconds[0]:.1f} / {second[2] / plain_seconds[1]:.1f}"
            print_row(*_format_cells(first, second), ratios)
        print_header("command", *headings)
        for first, second in zip(
            *(_measure_commands(inputs, is_selected) for inputs in (small, large)), strict=True
        ):
            print_row(*_format_cells(first, second))


def _format_cells(small: Measurement, large: Measurement) -> list[str]:
    (name, small_rows, small_seconds), (_, large_rows, large_seconds) = small, large
    return [
        name,
        f"{small_rows:,} / {large_rows:,}",
        f"{small_seconds:.2f} / {large_seconds:.2f}",
        f"{1e6 * small_seconds / small_rows:,.0f} / {1e6 * large_seconds / large_rows:,.0f}",
        f"{1e6 * (large_seconds - small_seconds) / (large_rows - small_rows):,.1f}",
    ]


def _measure_replays(
    inputs: FeatureInputs, is_selected: Callable[[str], bool]
) -> Iterator[Measurement]:
    for name, write_input in inputs.list_replays().items():
        if is_selected(name):
            yield name, inputs.row_count, measure_replay(*write_input()).cpu_seconds


def _measure_commands(
    inputs: FeatureInputs, is_selected: Callable[[str], bool]
) -> Iterator[Measurement]:
    if is_selected("`audit`"):
        audited = FeatureInputs(
            inputs.directory, max(inputs.row_count // ROWS_PER_AUDITED_ROW, 200)
        )
        usage = measure_command("audit", *audited.write_table())
        yield "`audit`", audited.row_count, usage.cpu_seconds
    if is_selected(name := f"`probe`, {MESSAGES_PER_PROBED_TOPIC} rows a topic"):
        yield name, inputs.row_count, _measure_probe(inputs.row_count).cpu_seconds
    if is_selected("`state`"):
        yield from _measure_state_commands(inputs)


def _measure_probe(message_count: int) -> Usage:
    topic_count = max(message_count // MESSAGES_PER_PROBED_TOPIC, 1)
    messages = Feed("", stream_count=topic_count).build_messages(message_count)
    with open_zeromq_sender("") as (url, send_message):

        def send_messages() -> None:
            for message in messages:
                send_message(message)

        arguments = "probe", url, "--seconds", PROBE_SECONDS
        usage = measure_command(*arguments, while_running=send_messages)
    if f" {message_count:,} messages on " not in usage.output:
        raise RuntimeError(f"probe missed some of {message_count} messages: {usage.output[:80]}")
    return usage


def _measure_state_commands(inputs: FeatureInputs) -> Iterator[Measurement]:
    """A row is a saved stream."""
    stream_count = max(inputs.row_count // ROWS_PER_SAVED_STREAM, 1)
    measure_replay(*inputs.write_backfill(stream_count, "state"))
    state, export, backup = (inputs.directory / name for name in ("state", "export", "backup"))
    run_state_command = partial(measure_command, "state")
    for subcommand, *arguments in (
        ("list",),
        ("export", "--out", export),
        ("backup", backup),
        ("reset", "plant/#"),
        ("aside",),
        ("import", export),
    ):
        usage = run_state_command(subcommand, *arguments, "--state", state)
        yield f"`state {subcommand}`, a row a stream", stream_count, usage.cpu_seconds
