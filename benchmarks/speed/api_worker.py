"""Times one side of the API benchmark: `python api_worker.py TABLE.npy VARIANT...`.

Each line of standard input is a JSON array of a variant's name and a start and stop row. The worker
trains that variant on those rows, and prints the CPU seconds. It uses only Streamer's public API,
so that it runs on any checkout.
"""

import json
import sys
import time

import numpy as np
lazy from river import forest

lazy from benchmarks.speed.peer import build_river_linear
lazy from streamer import Forecaster

STREAMER_VARIANTS = {
    "one case, horizon 0": lambda: Forecaster(),
    "one case, horizon 1": lambda: Forecaster(horizon=1),
    "arrays": lambda: Forecaster(),
}
RIVER_VARIANTS = {
    "River forest": lambda: forest.ARFRegressor(seed=0),
    "River linear": lambda: build_river_linear(),
}


def main(table_path: str, *variants: str) -> None:
    """Serve timing requests for `variants` on the table at `table_path`, target column first."""
    table = np.load(table_path)
    cases = [({f"f{i}": x for i, x in enumerate(row[1:])}, row[0]) for row in table.tolist()]
    factories = STREAMER_VARIANTS | RIVER_VARIANTS

    def train_model(variant: str, model, rows: slice) -> None:
        if variant == "arrays":
            model.learn_many(table[rows, 1:], table[rows, 0])
            return
        for x, y in cases[rows]:
            model.predict_one(x)
            model.learn_one(x, y)

    for variant in variants:  # Load the compiled code before any timing.
        train_model(variant, factories[variant](), slice(2))
    models = {variant: factories[variant]() for variant in variants}
    print("ready", flush=True)
    for line in sys.stdin:
        variant, start, stop = json.loads(line)
        start_time = time.process_time()
        train_model(variant, models[variant], slice(start, stop))
        print(time.process_time() - start_time, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
