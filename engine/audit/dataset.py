"""Conversion of a table to a supervised dataset of inputs and targets."""

import math
from dataclasses import dataclass, replace
from typing import Final, Self

import numpy as np

from engine.audit.splits import compute_fold_starts
from engine.jit.decorators import Floats, Integers
from engine.models.classic import LAGS

CHANGE_PREFIX: Final = "change in "


@dataclass(frozen=True, kw_only=True)
class Table:
    """Cases in order. An input may be NaN. With `labels`, the one target holds their codes."""

    inputs: Floats
    input_names: list[str]
    targets: Floats
    target_names: list[str]
    labels: tuple[str, ...] = ()
    times: Floats | None = None

    @property
    def class_count(self) -> int:
        """The number of classes, or 0 for regression."""
        return len(self.labels)


@dataclass(frozen=True, kw_only=True)
class SupervisedDataset:
    """Aligned inputs, targets and no-change predictions, one row for each case."""

    inputs: Floats
    input_names: list[str]
    targets: Floats
    """Each target minus its `origin`. Classes are encoded as columns of 0 and 1."""
    origin: Floats
    no_change: Floats
    horizon: int
    classify: bool
    predicts_change: bool

    def __len__(self) -> int:
        return len(self.targets)

    @property
    def outer_widths(self) -> tuple[int, int]:
        """The widths of the input layer and the output layer."""
        return self.inputs.shape[1], self.targets.shape[1]

    @property
    def actual(self) -> Floats:
        """The target values, with `origin` added back."""
        return self.origin + self.targets

    def select_rows(self, rows: Integers) -> Self:
        """Return the subset at the indices `rows`, with the horizon scaled by the sampling rate."""
        return replace(
            self,
            inputs=self.inputs[rows],
            targets=self.targets[rows],
            origin=self.origin[rows],
            no_change=self.no_change[rows],
            horizon=math.ceil(self.horizon * len(rows) / (rows[-1] + 1)),
        )

    def compute_errors(self, predictions: Floats, rows: Integers) -> Floats:
        """Return the absolute errors of `predictions` for the indices `rows`, by row and target.

        A misclassification is an error of 1.
        """
        actual = self.origin[rows] + self.targets[rows]
        if self.classify:
            return np.where(decode_labels(predictions) == decode_labels(actual), 0.0, 1.0)[:, None]
        errors: Floats = np.abs(predictions - actual)
        return errors

    def compute_target_scales(self) -> Floats:
        """Return each target's mean absolute deviation, for weighting the targets equally."""
        if self.classify:
            return np.ones(1)
        spread = np.abs(self.targets - self.targets.mean(axis=0)).mean(axis=0)
        return np.where(spread > 0, spread, 1.0)


def decode_labels(outputs: Floats) -> Integers:
    """Return the class code of each row of `outputs`. Two classes share one column.

    >>> decode_labels(np.array([[0.2], [0.9]])).tolist()
    [0, 1]
    """
    labels = outputs[:, 0] > 0.5 if outputs.shape[1] == 1 else outputs.argmax(axis=1)
    return np.asarray(labels, np.int64)


def count_warmup_rows(table: Table, horizon: int) -> int:
    """Return how many leading rows of `table` lack the lags needed at `horizon`."""
    return horizon and horizon + (0 if table.class_count else LAGS - 1)


def build_dataset(table: Table, horizon: int, *, differencing: bool) -> SupervisedDataset:
    """Build the dataset that predicts the targets of `table` from `horizon` rows earlier.

    At horizon 0, a row's inputs predict its own target; otherwise the target's lags are added as
    inputs. If `differencing`, the lags are differenced, and a target for which no-change beats the
    mean is predicted as a change from its last value.
    """
    actual, names = _encode_targets(table)
    rows = np.arange(count_warmup_rows(table, horizon), len(actual))
    no_change = actual[np.maximum(rows - max(horizon, 1), 0)]
    inputs, input_names = [table.inputs[rows - horizon]], list(table.input_names)
    for lag in range(horizon, rows[0] + 1) if horizon else ():
        differenced = differencing and lag > horizon
        earlier = actual[rows - lag]
        inputs.append(actual[rows - lag + 1] - earlier if differenced else earlier)
        input_names += [
            f"{CHANGE_PREFIX * differenced}{name}[t-{lag - differenced}]" for name in names
        ]

    actual, training_rows = actual[rows], slice(compute_fold_starts(len(rows))[0])
    origin = np.zeros_like(actual)
    if differencing and horizon and not table.class_count:
        no_change_mae = np.abs(actual - no_change)[training_rows].mean(axis=0)
        is_persistent = no_change_mae < np.abs(
            actual[training_rows] - actual[training_rows].mean(axis=0)
        ).mean(axis=0)
        origin[:, is_persistent] = no_change[:, is_persistent]
    return SupervisedDataset(
        inputs=np.hstack(inputs),
        input_names=input_names,
        targets=actual - origin,
        origin=origin,
        no_change=no_change,
        horizon=horizon,
        classify=table.class_count > 0,
        predicts_change=bool(origin.any()),
    )


def _encode_targets(table: Table) -> tuple[Floats, list[str]]:
    if table.class_count <= 2:
        return table.targets, table.target_names
    names = [f"{table.target_names[0]}={label}" for label in table.labels]
    return (table.targets == np.arange(table.class_count)).astype(float), names
