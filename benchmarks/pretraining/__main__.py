"""Train the gate on generated series, and write its weights as a module of the engine.

usage: python -m benchmarks.pretraining
"""

import base64
import textwrap
from pathlib import Path
from typing import Final

import numpy as np

from benchmarks.pretraining.gate import Matrix, build_dataset, train_gate

SEED: Final = 0
SERIES_COUNT: Final = 12_000
EPOCH_COUNT: Final = 12
OUTPUT_PATH: Final = Path(__file__).parents[2] / "engine" / "models" / "gate_weights.py"
HEADER: Final = '''"""The gate's weights, written by `python -m benchmarks.pretraining`."""

from typing import Final

ENCODED_WEIGHTS: Final = """
'''


def write_weights(weights: list[Matrix]) -> None:
    """Write `weights` to `OUTPUT_PATH`: one row for each unit, in half precision and base64."""
    data = b"".join(matrix.T.astype("<f2").tobytes() for matrix in weights)
    lines = textwrap.fill(base64.b64encode(data).decode(), 100)
    OUTPUT_PATH.write_text(f'{HEADER}{lines}\n"""\n')


if __name__ == "__main__":
    random = np.random.default_rng(SEED)
    write_weights(train_gate(random, build_dataset(random, SERIES_COUNT), EPOCH_COUNT))
