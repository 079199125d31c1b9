"""The cost of 24 horizons, relative to one."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.sets import print_header, print_row
from benchmarks.speed.commands import measure_replay
from benchmarks.speed.messages import generate_readings

HORIZONS = ("1", "1..24")


def write_table(path: Path, row_count: int, stream_count: int) -> None:
    """Write to `path` `row_count` hourly rows of nine fields, in `stream_count` streams."""
    rows = np.arange(row_count)
    columns = [1.7e9 + 3600 * (rows // stream_count), rows % stream_count]
    header = ",".join(["time", "device", *(f"f{index}" for index in range(9))])
    table = np.column_stack([*columns, generate_readings(row_count, 9)])
    np.savetxt(path, table, "%.12g", ",", header=header, comments="")


def report_horizons() -> None:
    """Print the CPU time and memory of whole replays at each of `HORIZONS`."""
    print_header("rows", "streams", "CPU seconds, 1 / 24", "ratio", "MB, 1 / 24", "ratio")
    with TemporaryDirectory() as directory:
        for row_count, stream_count in ((35_000, 1), (300_000, 1), (40_000, 1000)):
            write_table(path := Path(directory, "table.csv"), row_count, stream_count)
            arguments = path, "--target", "f0", "--key", "device", "--horizon"
            usages = (measure_replay(*arguments, horizon) for horizon in HORIZONS)
            (one_cpu, one_mb, _), (cpu, mb, _) = usages
            cells = f"{one_cpu:.1f} / {cpu:.1f}", f"{cpu / one_cpu:.1f}"
            cells += f"{one_mb:,.0f} / {mb:,.0f}", f"{mb / one_mb:.1f}"
            print_row(f"{row_count:,}", f"{stream_count:,}", *cells)
