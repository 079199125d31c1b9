"""The arrays of a model's front end: their sizes, their growth, and erasing an input."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from engine.limits import MAX_INPUTS
from engine.models import dispatch
from engine.models.config import ModelConfig
from engine.network.conv import KERNEL_LENGTH
from engine.network.front_end import CONV, LSTM, build_front_end
from engine.network.front_end_shape import FrontEndShape, derive_dense_width, derive_front_end_shape
from engine.network.mlp import Network, get_weight_matrices
from engine.network.sequences import WINDOW_LENGTH
from engine.state.schema import Arrays

FRONT_END_ARRAYS = ("front_end", "front_end_signals", "windows")


def list_window_columns(config: ModelConfig, slot_count: int) -> list[int]:
    """Return the features in the window of a model of `config` with `slot_count` inputs."""
    module = dispatch.KINDS[dispatch.get_kind(config)]
    first_feature, count = module.FEATURE_COUNTS
    return [*module.WINDOW_COLUMNS, *range(first_feature, first_feature + slot_count * count)]


def get_front_end_shape(config: ModelConfig, slot_count: int) -> FrontEndShape:
    """Return the stages of a model of `config` with `slot_count` inputs."""
    if config.front_end is None:
        return FrontEndShape(0, 0)
    channel_count = len(list_window_columns(config, slot_count))
    return derive_front_end_shape(config.front_end, channel_count, config.front_end_rows)


def derive_hidden_widths(config: ModelConfig) -> tuple[int, ...] | None:
    """Return the hidden widths that `config` gives or implies, or None for the model's default."""
    if config.shape is not None or config.front_end is None:
        return config.shape
    channel_counts = [len(list_window_columns(config, count)) for count in range(MAX_INPUTS + 1)]
    return (derive_dense_width(config.front_end, channel_counts, config.front_end_rows),)


def allocate_front_end(
    config: ModelConfig, slot_count: int, forecast_count: int, network: Network
) -> Arrays:
    """Return the arrays that a front end adds to `network`, or replaces in it.

    The model of `config` has `slot_count` inputs and `forecast_count` pending forecasts.
    """
    if config.front_end is None:
        return {}
    columns = list_window_columns(config, slot_count)
    shape = get_front_end_shape(config, slot_count)
    front_end, signals, network = build_front_end(shape, columns, network)
    return {
        "front_end": front_end,
        "front_end_signals": signals,
        "windows": np.zeros((1 + forecast_count, WINDOW_LENGTH * len(columns)), np.float32),
        "parameters": network.parameters,
    }


def copy_front_end(old: Arrays, new: Arrays) -> None:
    """Copy the front end of `old` into `new`, whose dense layers have been copied.

    If further inputs have changed the derived sizes, the front end starts again, disconnected.
    """
    old_plan, new_plan = old["front_end"][0]["plan"], new["front_end"][0]["plan"]
    old_steps = _get_window_steps(old)
    _get_window_steps(new)[: len(old_steps), :, : old_steps.shape[2]] = old_steps
    old_dense, new_dense = (
        get_weight_matrices(a["parameters"], a["layers"][0]) for a in (old, new)
    )
    output_count = old_plan["output_count"]
    if not np.array_equal(old_plan["unit_counts"], new_plan["unit_counts"]):
        return
    new_dense[..., -output_count:] = old_dense[..., -output_count:]
    for name in ("is_initialized", "statistics", "monitors"):
        new["front_end"][name] = old["front_end"][name]
    new_plan["stages"]["update_ratio"] = old_plan["stages"]["update_ratio"]
    for source, target in zip(_split_weights(old), _split_weights(new), strict=True):
        target[..., : source.shape[-1]] = source


def reset_window_features(arrays: Arrays, features: slice) -> None:
    """Erase `features` from the windows in `arrays`, and zero the weights that read them."""
    plan = arrays["front_end"][0]["plan"]
    columns = plan["columns"][: plan["channel_count"]]
    channels = np.flatnonzero((features.start <= columns) & (columns < features.stop))
    _get_window_steps(arrays)[..., channels] = _split_weights(arrays)[0][..., channels] = 0


def _get_window_steps(arrays: Arrays) -> NDArray[Any]:
    """Return a view of the windows as [window, step, channel]."""
    return arrays["windows"].reshape(len(arrays["windows"]), WINDOW_LENGTH, -1)


def _split_weights(arrays: Arrays) -> list[NDArray[Any]]:
    """Return views of the stages' parameters. The first reads the window, by channel last."""
    plan = arrays["front_end"][0]["plan"]
    conv, lstm = (get_weight_matrices(arrays["parameters"], stage) for stage in plan["stages"])
    if plan["unit_counts"][CONV]:
        kernels = conv[..., 1:].reshape(*conv.shape[:2], KERNEL_LENGTH, -1, copy=False)
        return [kernels, conv[..., :1], lstm]
    first_channel = 1 + plan["unit_counts"][LSTM]
    return [lstm[..., first_channel:], lstm[..., :first_channel]]
