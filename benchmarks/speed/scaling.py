"""How CPU time and peak memory grow with ten times the messages, streams, fields or horizons."""

from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.sets import print_header, print_row
from benchmarks.speed.commands import Usage, measure_replay
from benchmarks.speed.messages import Feed, write_capture

FACTOR = 10
MESSAGES_PER_STREAM = 30
EMPTY_RUN_COUNT = 3


@dataclass(frozen=True)
class Workload:
    """A replay of a capture of JSON messages."""

    messages_per_stream: int
    stream_count: int = 1
    field_count: int = 9
    horizon_count: int = 1
    all_targets: bool = False

    def measure_usage(self, path: Path) -> Usage:
        """Write its capture to `path`, and replay that."""
        feed = Feed("", self.field_count, self.stream_count, all_targets=self.all_targets)
        messages = feed.build_messages(self.messages_per_stream * self.stream_count)
        captured = ((topic.decode(), payload) for topic, payload in messages)
        write_capture(path, captured, 60 / self.stream_count)
        options = ["--target", feed.target] if feed.target else []
        return measure_replay(path, "--horizon", f"1..{self.horizon_count}", *options)


def list_workloads(message_count: int) -> list[tuple[str, Workload, str]]:
    """Return each row's name, its smaller workload, and the attribute that is multiplied."""
    stream_count = message_count // MESSAGES_PER_STREAM
    return [
        ("messages", Workload(message_count), "messages_per_stream"),
        ("streams", Workload(MESSAGES_PER_STREAM, stream_count), "stream_count"),
        ("fields", Workload(message_count // 2, field_count=20), "field_count"),
        (
            "fields, each a target",
            Workload(message_count // 6, field_count=10, all_targets=True),
            "field_count",
        ),
        ("horizons", Workload(message_count, horizon_count=10), "horizon_count"),
    ]


def report_scaling(message_count: int) -> None:
    """Print the cost of each workload for `message_count`, and of `FACTOR` times its size."""
    with TemporaryDirectory() as directory:
        path = Path(directory, "capture.jsonl")
        # Four messages load all code that a replay runs. The first run may also compile it.
        empty = min(Workload(4).measure_usage(path) for _ in range(EMPTY_RUN_COUNT))
        print(f"An empty run takes {empty.cpu_seconds:.2f} s and {empty.peak_megabytes:.0f} MB.")
        ratios = "ratio", "net ratio"
        print_header("of", "count", "messages", "CPU seconds", *ratios, "peak MB", *ratios)
        for name, small, attribute in list_workloads(message_count):
            count = getattr(small, attribute)
            workloads = small, replace(small, **{attribute: FACTOR * count})
            first, second = (workload.measure_usage(path) for workload in workloads)
            print_row(
                name,
                f"{count:,} / {FACTOR * count:,}",
                " / ".join(f"{w.messages_per_stream * w.stream_count:,}" for w in workloads),
                *_format_growth(empty.cpu_seconds, first.cpu_seconds, second.cpu_seconds, 2),
                *_format_growth(
                    empty.peak_megabytes, first.peak_megabytes, second.peak_megabytes, 0
                ),
            )


def _format_growth(empty: float, small: float, large: float, decimals: int) -> list[str]:
    """The net ratio is left out if `small` is within 2% of `empty`, since it would be noise."""
    net_ratio = f"{(large - empty) / (small - empty):.1f}" if small > 1.02 * empty else ""
    return [f"{small:,.{decimals}f} / {large:,.{decimals}f}", f"{large / small:.1f}", net_ratio]
