"""The daemon's min-max scaling, applied to whole columns and fitted to training rows only."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from engine.features.scaling import (
    BAND_HIGH,
    BAND_LOW,
    BOUNDS,
    expand_bounds,
    scale_to_band,
    scale_value,
    unscale_from_band,
)
from engine.jit.arithmetic import clip
from engine.jit.decorators import Floats, Records, jit_entry_point

_MAX_MAGNITUDE = 1e6
"""Scaled values are clipped to this magnitude, because the network uses float32."""


@dataclass(frozen=True)
class Scaler:
    """Min-max bounds of inputs and targets, with optional standardization of the targets."""

    input_bounds: Records
    target_bounds: Records
    fill_values: Floats
    """The value imputed for each missing input: its scaled training mean."""
    center: Floats
    spread: Floats
    """Center and spread of each min-max scaled target; 0 and 1 without standardization."""

    @classmethod
    def allocate_empty(cls, input_count: int, output_count: int) -> Self:
        """Return an unfitted scaler for `input_count` inputs and `output_count` targets."""
        bounds = np.zeros(input_count, BOUNDS), np.zeros(output_count, BOUNDS)
        return cls(
            *bounds, np.full(input_count, np.nan), np.zeros(output_count), np.ones(output_count)
        )

    @classmethod
    def fit(
        cls, inputs: Floats, targets: Floats, *, shared: bool, classify: bool, standardize: bool
    ) -> Self:
        """Return a scaler fitted to the training rows `inputs` and `targets`.

        `shared` gives all inputs one pair of bounds, `classify` fixes the target bounds at 0 and 1,
        and `standardize` centers the scaled targets and divides them by their spread.
        """
        outputs = targets.shape[1]
        scaler = cls.allocate_empty(inputs.shape[1], outputs)
        _fit_bounds(scaler.input_bounds, inputs)
        if shared:
            _fit_bounds(scaler.input_bounds[:1], inputs.reshape(-1, 1))
            scaler.input_bounds[1:] = scaler.input_bounds[0]
        _fit_bounds(
            scaler.target_bounds, np.repeat([[0.0], [1.0]], outputs, 1) if classify else targets
        )
        scaled = scaler.scale_inputs(inputs)
        value_counts = np.maximum((~np.isnan(scaled)).sum(axis=0), 1)
        scaler.fill_values[:] = np.where(
            scaler.input_bounds["known"], np.nansum(scaled, 0) / value_counts, 0.5
        )
        if standardize:
            scaler.center[:], scaler.spread[:] = _estimate_center_and_spread(
                scaler.scale_targets(targets)
            )
        return scaler

    def scale_inputs(self, inputs: Floats) -> Floats:
        """Return a scaled copy of `inputs`, with NaN imputed."""
        scaled = np.array(inputs, np.float64, order="C")
        _scale_columns(self.input_bounds, self.fill_values, scaled)
        return scaled

    def scale_targets(self, targets: Floats) -> Floats:
        """Return a scaled copy of `targets`."""
        scaled = np.array(targets, np.float64, order="C")
        _transform_targets(self.target_bounds, scaled, True)
        return (scaled - self.center) / self.spread

    def unscale_targets(self, outputs: Floats) -> Floats:
        """Convert the network's `outputs` to the targets' units."""
        values = outputs * self.spread + self.center
        _transform_targets(self.target_bounds, values, False)
        return values

    def compute_scale_factors(self) -> Floats:
        """Return the min-max scale factor of each target, or 0 for a constant."""
        span = self.target_bounds["high"] - self.target_bounds["low"]
        return (BAND_HIGH - BAND_LOW) / np.where(span > 0, span, np.inf)


def _estimate_center_and_spread(targets: Floats) -> tuple[Floats, Floats]:
    """Return the median and the mean absolute deviation, winsorized to limit outliers."""
    center = np.median(targets, axis=0)
    distances = np.abs(targets - center)
    winsorized = np.minimum(distances, np.quantile(distances, 0.98, axis=0, method="lower")).mean(
        axis=0
    )
    spread = np.where(winsorized > 0, winsorized, distances.mean(axis=0))
    return center, np.where(spread > 0, spread, 1.0)


@jit_entry_point
def _fit_bounds(bounds: Records, values: Floats) -> None:
    for row in range(len(values)):
        for column in range(len(bounds)):
            if not math.isnan(values[row, column]):
                expand_bounds(bounds[column], values[row, column])


@jit_entry_point
def _scale_columns(bounds: Records, fill_values: Floats, values: Floats) -> None:
    for row in range(len(values)):
        for column in range(len(bounds)):
            value = values[row, column]
            values[row, column] = (
                fill_values[column]
                if math.isnan(value)
                else clip(scale_value(bounds[column], value), _MAX_MAGNITUDE)
            )


@jit_entry_point
def _transform_targets(bounds: Records, values: Floats, forward: bool) -> None:
    for row in range(len(values)):
        for column in range(len(bounds)):
            value, column_bounds = values[row, column], bounds[column]
            values[row, column] = (
                clip(scale_to_band(column_bounds, value), _MAX_MAGNITUDE)
                if forward
                else unscale_from_band(column_bounds, value)
            )
