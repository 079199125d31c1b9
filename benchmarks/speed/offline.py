"""Speed of `streamer replay` and of the Python API."""

import json
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from subprocess import PIPE
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow
import pyarrow.csv
import pyarrow.parquet

from benchmarks.sets import print_header, print_row
from benchmarks.speed import api_worker
from benchmarks.speed.commands import measure_process
from benchmarks.speed.messages import Feed, generate_readings, write_capture
from benchmarks.speed.sides import OURS, PEER, Side

type Timings = dict[tuple[Side, str], float]
"""CPU seconds, by side and by the name of the table row."""

CASES_PER_TURN = 1000
RIVER_REPLAY = """
import sys
from river import evaluate, linear_model, metrics, optim, preprocessing, stream
numbers = {f"f{index}": float for index in range(9)}
rows = stream.iter_csv(sys.argv[1], target="f0", converters=numbers, drop=["time"])
model = preprocessing.StandardScaler() | linear_model.LinearRegression(optim.SGD(0.005))
print(evaluate.progressive_val_score(rows, model, metrics.MAE()))
"""


def write_files(directory: Path, row_count: int) -> dict[str, list[Any]]:
    """Write `row_count` rows to `directory` in each format, and return the replay arguments."""
    records = list(Feed("", iso_time=True).generate_records(row_count))
    table, paths = pyarrow.Table.from_pylist(records), {}
    for name in ("CSV", "CSV, decimal commas", "Parquet", "JSON Lines", "capture"):
        paths[name] = directory / f"{len(paths)}.{'parquet' if name == 'Parquet' else 'txt'}"
    pyarrow.csv.write_csv(table, paths["CSV"], pyarrow.csv.WriteOptions(quoting_style="none"))
    commas = paths["CSV"].read_text().replace(",", ";").replace(".", ",")
    paths["CSV, decimal commas"].write_text(commas)
    pyarrow.parquet.write_table(table, paths["Parquet"])
    lines = [json.dumps(record) for record in records]
    paths["JSON Lines"].write_text("\n".join(lines))
    write_capture(paths["capture"], (("plant", line.encode()) for line in lines))
    arguments: dict[str, list[Any]] = {name: [path] for name, path in paths.items()}
    return arguments | {
        "CSV, --predictions": [paths["CSV"], "--predictions", directory / "out.csv"]
    }


def report_replay(sides: list[Side], row_count: int, rounds: int) -> None:
    """Print the median over `rounds` of the time that `sides` take to replay `row_count` rows."""
    checkouts = [side for side in sides if side != PEER]
    with TemporaryDirectory() as directory:
        files = write_files(Path(directory), row_count)
        commands = (
            {(PEER, "River, CSV"): ["-c", RIVER_REPLAY, *files["CSV"]]} if PEER in sides else {}
        )
        for name, arguments in files.items():
            for side in checkouts:
                commands[side, name] = ["-m", "streamer", "replay", *arguments, "--target", "f0"]
        for side in checkouts:  # Fill the compile cache before any timing.
            measure_process(side, *commands[side, "CSV"])
        runs = [
            {
                key: measure_process(key[0], *command).cpu_seconds
                for key, command in commands.items()
            }
            for _ in range(rounds)
        ]
    timings = {key: median(run[key] for run in runs) for key in commands}
    print_timings(timings, row_count, "rows")


def report_api(sides: list[Side], case_count: int) -> None:
    """Print the time that `sides` take to predict and train on the same `case_count` cases.

    The sides alternate every CASES_PER_TURN cases, so that background load affects them equally.
    """
    timings: Timings = {}
    workers = {}
    with ExitStack() as stack:
        table_path = Path(stack.enter_context(TemporaryDirectory()), "table.npy")
        np.save(table_path, generate_readings(case_count, 9))
        for side in sides:
            variants = api_worker.RIVER_VARIANTS if side == PEER else api_worker.STREAMER_VARIANTS
            arguments = api_worker.__file__, table_path, *variants
            worker = side.start_python(*arguments, stdin=PIPE, stdout=PIPE, text=True)
            workers[side] = stack.enter_context(worker)
            if not worker.stdout.readline():
                raise RuntimeError(f"the worker of {side.name} exited with {worker.wait()}")
            timings |= {(side, variant): 0.0 for variant in variants}
        for start in range(0, case_count, CASES_PER_TURN):
            for side, variant in timings:
                request = json.dumps([variant, start, start + CASES_PER_TURN])
                print(request, file=workers[side].stdin, flush=True)
                timings[side, variant] += float(workers[side].stdout.readline())
    print_timings(timings, case_count, "cases")


def print_timings(timings: Timings, count: int, unit: str) -> None:
    """Print `timings` as rates of `count` `unit`, with ratios to the baseline and the peer."""
    peers = {name: seconds for (side, name), seconds in timings.items() if side == PEER}
    baseline = {name: s for (side, name), s in timings.items() if side not in (OURS, PEER)}
    headings = [f"baseline, {unit} a second", "over the baseline"] if baseline else []
    headings += [f"over {name}" for name in peers]
    print_header(f"{count:,} {unit}", "CPU seconds", f"{unit} a second", *headings)
    for (side, name), seconds in timings.items():
        if side not in (OURS, PEER):
            continue
        cells = [f"{seconds:.2f}", f"{count / seconds:,.0f}"]
        if name in baseline:
            cells += f"{count / baseline[name]:,.0f}", f"{baseline[name] / seconds:.2f}"
        elif baseline:
            cells += "", ""
        print_row(name, *cells, *(f"{peer / seconds:,.2f}" for peer in peers.values()))
