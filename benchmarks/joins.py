"""What do `--join` and `--future-inputs` cost or gain against one topic that has every column?

`python -m benchmarks.joins DATA_DIRECTORY`. It sends `vic_electricity.csv`, whose rows are
half an hour apart, as messages, and prints the MAE of the demand at each horizon.
"""

import argparse
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import structlog

from streamer.core.envelope import Envelope
from streamer.core.timestamps import parse_time
from streamer.files.reader import open_feed
from streamer.pipeline.future_columns import preload_future_inputs
from streamer.pipeline.pipeline import Pipeline
from streamer.reporting.summary import summarize_pipeline
from tests.support.feeds import build_message, build_settings, read_rows

TARGET, INPUTS = "Demand", ("Temperature", "Holiday")
HORIZONS = (1, 48)
FORECAST_NOISE = 1.5
"""The standard deviation, in degrees, of a forecast's error. It lasts for one day."""

type Row = dict[str, float]


def build_reading(row: Row, *names: str, arrival: float | None = None) -> Envelope:
    payload = {name: row[name] for name in ("time", *names)}
    return build_message(payload, f"vic/{names[0]}", arrival or row["time"])


def generate_messages(rows: list[Row], order: str) -> Iterator[Envelope]:
    generator = random.Random(0)
    for row in rows:
        names = [TARGET, *INPUTS] if order == "target first" else [*INPUTS, TARGET]
        if order == "random order":
            generator.shuffle(names)
        yield from (build_reading(row, name) for name in names)


def generate_forecasts(rows: list[Row], noise: float) -> Iterator[Envelope]:
    """Each row's inputs are also sent one day early, with `noise` in the temperature."""
    generator, lead, error = random.Random(0), max(HORIZONS), 0.0
    for index, row in enumerate(rows):
        error = error if index % lead else generator.gauss(0, noise)
        for later in rows[index + lead if index else 0 : index + lead + 1]:
            predicted = later | {"Temperature": later["Temperature"] + error}
            yield from (build_reading(predicted, name, arrival=row["time"]) for name in INPUTS)
        yield build_reading(row, TARGET)


def measure_error(feed: list[Any], **options: Any) -> list[float]:
    """Return the MAE at each horizon on `feed`: envelopes, or the chunks of a table."""
    pipeline = Pipeline(build_settings(target=[TARGET], **options))
    if isinstance(feed[0], Envelope):
        feed = [feed]
    elif "future_inputs" in options:
        preload_future_inputs(pipeline, "vic", feed)
    for chunk in feed:
        pipeline.process_chunk("vic", chunk)
    pipeline.finish_input()
    return [entry["mae"] for entry in summarize_pipeline(pipeline)["streams"]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    path = parser.parse_args().directory / "vic_electricity.csv"
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    rows = [
        {name: parse_time(cell) or float(cell) for name, cell in row.items()}
        for row in read_rows(path)
    ]
    with open_feed(path) as feed:
        table = list(feed)
    join, future = {"join": ["vic/+"]}, {"future_inputs": INPUTS}
    runs: dict[str, tuple[list[Any], dict[str, Any]]] = {
        "one topic": ([build_reading(row, TARGET, *INPUTS) for row in rows], {}),
        "the demand alone": ([build_reading(row, TARGET) for row in rows], {}),
        **{
            f"--join, {order}": (list(generate_messages(rows, order)), join)
            for order in ("inputs first", "target first", "random order")
        },
        "--future-inputs, table": (table, future),
        "--future-inputs, exact forecasts": (list(generate_forecasts(rows, 0)), join | future),
        "--future-inputs, noisy forecasts": (
            list(generate_forecasts(rows, FORECAST_NOISE)),
            join | future,
        ),
    }
    print(f"{'':34}{'horizon 1':>18}{'horizon 48':>18}{'48 of 1,48':>18}")
    reference: list[float] = []
    for name, (messages, options) in runs.items():
        errors = [measure_error(messages, horizon=h, **options)[-1] for h in (*HORIZONS, HORIZONS)]
        reference = reference or errors
        cells = (f"{e:10.2f} {e / r - 1:+7.1%}" for e, r in zip(errors, reference, strict=True))
        print(f"{name:34}{''.join(cells)}")


if __name__ == "__main__":
    main()
