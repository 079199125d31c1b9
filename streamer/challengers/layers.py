"""Saturated and dead units in a challenger that has `get_activations`."""

from collections.abc import Callable
from typing import Any, Final

import numpy as np
from numpy.typing import NDArray

from streamer.challengers.protocol import LayerReport

MAX_LAYERS: Final = 32
MAX_UNITS: Final = 4096
DEAD_WINDOWS: Final = 5
"""A unit is dead after this many consecutive windows in which it was saturated."""
_RELATIVE_SLOPES: Final[dict[str, Callable[[NDArray[Any]], NDArray[Any]]]] = {
    "relu": lambda outputs: outputs > 0,
    "tanh": lambda outputs: 1 - outputs * outputs,
    "sigmoid": lambda outputs: 4 * outputs * (1 - outputs),
}
# The rows of a layer's array.
_SLOPE_SUM, _OUTPUT_SUM, _SATURATED_WINDOWS, _REINITIALIZATIONS = range(4)


class LayerMonitor:
    def __init__(self, window_size: int, threshold: float) -> None:
        """A unit is saturated if its mean slope over `window_size` cases is below `threshold`."""
        self._window_size, self._threshold = window_size, threshold
        self.case_count = 0
        self.layers: list[NDArray[np.float64]] = []

    def observe_model(self, model: Any) -> list[LayerReport] | None:
        """Read the activations of `model`. After a window, report and reinitialize dead units."""
        activations = [(name, np.asarray(a, float).ravel()) for name, a in model.get_activations()]
        _check_activations(activations)
        if not activations:
            return None
        if [len(a) for _, a in activations] != [layer.shape[1] for layer in self.layers]:
            self.case_count, self.layers = 0, [np.zeros((4, len(a))) for _, a in activations]
        with np.errstate(all="ignore"):
            for layer, (name, outputs) in zip(self.layers, activations, strict=True):
                # `fmax` gives a diverged unit, whose output is NaN, no slope.
                layer[_SLOPE_SUM] += np.fmax(_RELATIVE_SLOPES[name](outputs), 0.0)
                layer[_OUTPUT_SUM] += outputs
        self.case_count += 1
        if self.case_count < self._window_size:
            return None
        self.case_count = 0
        return [self._close_window(model, index) for index in range(len(self.layers))]

    def _close_window(self, model: Any, index: int) -> LayerReport:
        layer = self.layers[index]
        slopes, means = layer[[_SLOPE_SUM, _OUTPUT_SUM]] / self._window_size
        layer[[_SLOPE_SUM, _OUTPUT_SUM]] = 0.0
        windows = layer[_SATURATED_WINDOWS]
        windows[:] = np.where(slopes < self._threshold, windows + 1, 0)
        is_dead = windows >= DEAD_WINDOWS
        if is_dead.any() and (reinitialize := getattr(model, "reinitialize_units", None)):
            units = np.flatnonzero(is_dead)
            saturation = float((windows > 0).mean())
            if reinitialize(index, units.tolist(), means[units].tolist(), saturation) is not False:
                windows[units] = 0
                layer[_REINITIALIZATIONS, units] += 1
        counts = layer[_REINITIALIZATIONS].astype(int).tolist()
        return LayerReport(np.minimum(slopes, 1.0).round(4).tolist(), is_dead.tolist(), counts)


def _check_activations(activations: list[tuple[str, NDArray[Any]]]) -> None:
    if len(activations) > MAX_LAYERS:
        raise ValueError(f"get_activations gave {len(activations)} layers; at most {MAX_LAYERS}")
    for name, outputs in activations:
        if name not in _RELATIVE_SLOPES or not 0 < len(outputs) <= MAX_UNITS:
            raise ValueError(
                f"get_activations gave {name!r} with {len(outputs)} outputs; expected "
                f"{' or '.join(_RELATIVE_SLOPES)} with 1 to {MAX_UNITS}"
            )
