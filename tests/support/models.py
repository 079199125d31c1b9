"""Synthetic series, and a short way to run the engine over one."""

import numpy as np

from engine import ColumnBinding, Input, RowBatch
from engine.execution.model import Model
from engine.execution.snapshot import collect_metrics
from engine.models.config import ModelConfig


def generate_wave(cases=3000, seed=0, period=24, noise=0.1):
    random = np.random.default_rng(seed)
    return (
        20 + 3 * np.sin(2 * np.pi * np.arange(cases) / period) + noise * random.normal(size=cases)
    )


def bind_model(model, input_count=0):
    """For rows that hold the target, then the inputs."""
    inputs = [Input(f"x{column}", column) for column in range(1, input_count + 1)]
    return ColumnBinding(model, 1 + input_count, 0, inputs)


def run_model(model, y, inputs=(), times=None, flags=0):
    table = np.column_stack([y, *inputs]).astype(float)
    batch = RowBatch()
    batch.add_many(bind_model(model, len(inputs)), table, np.nan if times is None else times, flags)
    return batch.run()


def train_new_model(y, inputs=(), times=None, flags=0, **options):
    """A new model's outcomes, and its metrics at the end."""
    model = Model(ModelConfig(**options))
    return run_model(model, y, inputs, times, flags), collect_metrics([model])[0]


def compute_mae(outcomes, of="prediction"):
    return np.abs(outcomes["actual"] - outcomes[of]).mean()


def compute_relative_mae(outcomes):
    return compute_mae(outcomes) / compute_mae(outcomes, "baseline")
