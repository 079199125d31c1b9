"""The arrays of an untrained model, and moving a trained model into larger ones."""

from typing import Any, Final

import numpy as np
from numpy.typing import NDArray

from engine.diagnostics.importance import get_reservoir_length
from engine.features.components import REINITIALIZATION, compute_component_mask
from engine.features.residuals import HEAD_BIN_COUNT, TRUNK_BIN_COUNT
from engine.limits import MAX_INPUTS
from engine.models import dispatch
from engine.models.config import ModelConfig
from engine.models.least_squares import PRIOR_VARIANCE, build_prior_covariance
from engine.models.readout import SIGNAL_COUNT
from engine.models.regressor_features import CORE_FEATURES
from engine.models.symmetric_matrix import pack_matrix, unpack_matrix
from engine.network import mlp
from engine.state.front_end_arrays import (
    FRONT_END_ARRAYS,
    allocate_front_end,
    copy_front_end,
    derive_hidden_widths,
    get_front_end_shape,
    reset_window_features,
)
from engine.state.schema import ARRAY_SPECS, PLAN, Arrays

HIDDEN_WIDTHS: Final = {"auto": (24,), "classic": (16,)}
REGRESSOR_WIDTHS: Final = (16,)
REGRESSOR_DECAY: Final = 1e-6
"""A higher rate erases features that are useful again after a change of regime."""
TRAINING_DEFAULTS: Final[dict[str, dict[str, Any]]] = {
    "auto": {
        "adam": True,
        "rate": 0.0007,
        "boost": 8.0,
        "momentum": 0.5,
        "decay": 1e-5,
        "delta_clip": 1.0,
        "step_clip": 0.1,
        "slope_floor": 1e-3,
        "shadow_rate": 0.02,
    },
    "classic": {"rate": 0.5, "momentum": 0.9, "decay": 1e-5, "delta_clip": 1.0, "step_clip": 1.0},
}


def allocate_arrays(
    config: ModelConfig, input_count: int, output_count: int, forecast_count: int
) -> Arrays:
    """Return the state of an untrained model of `config`, with the given counts."""
    kind, slot_count = dispatch.get_kind(config), min(input_count, MAX_INPUTS)
    target_features, features_per_slot = dispatch.KINDS[kind].FEATURE_COUNTS
    feature_count = target_features + slot_count * features_per_slot
    if (hidden_widths := derive_hidden_widths(config)) is None:
        is_regressor = kind == dispatch.AUTO_REGRESSOR
        hidden_widths = REGRESSOR_WIDTHS if is_regressor else HIDDEN_WIDTHS[config.model]
    fan_in = feature_count + get_front_end_shape(config, slot_count).output_count
    network = mlp.build_network(
        (fan_in, *hidden_widths, output_count),
        hidden=mlp.RELU if config.model == "auto" else mlp.SIGMOID,
        output=mlp.SIGMOID if kind == dispatch.CLASSIC_CLASSIFIER else mlp.LINEAR,
        factored=kind == dispatch.AUTO_REGRESSOR
        and not config.front_end
        and config.momentum is None,
    )
    shapes: dict[str, Any] = dict.fromkeys(("core", "evaluator", "learner", "training"), 1)
    shapes |= {
        "slots": slot_count,
        "pending_forecasts": forecast_count,
        "pending_probabilities": (forecast_count, output_count),
        "pending_features": (forecast_count, feature_count),
        "units": sum(hidden_widths),
        "covariance": (0, 0),
        "pending_signals": (0, 0),
        "auxiliary": int(config.control or config.shuffled or config.ensemble > 1),
    }
    shapes["auc"] = int(config.classify)
    if not config.is_head:
        monitor = "log_loss_drift" if config.classify else "bias_monitor"
        shapes |= {"observations": 1, "error_drift": 1, monitor: 1}
    if config.duration:
        shapes |= {"schedule": 1, "due_times": forecast_count}
    shapes |= {
        dispatch.AUTO_REGRESSOR: _get_regressor_shapes(config, forecast_count),
        dispatch.AUTO_CLASSIFIER: {
            "class_history": 1,
            "classifier": 1,
            "classifier_contexts": forecast_count,
        },
        dispatch.CLASSIC_REGRESSOR: {"classic_regressor": 1},
        dispatch.CLASSIC_CLASSIFIER: {"class_history": 1},
    }[kind]
    if config.importance:
        shapes["pending_trials"] = forecast_count
        shapes["slot_reservoir"] = get_reservoir_length(slot_count) if slot_count else 0
        shapes["field_reservoir"] = shapes["slot_reservoir"]
    if input_count > MAX_INPUTS:
        shapes |= {"selection": 1, "candidates": input_count, "pending_probes": forecast_count}
    arrays = {name: np.zeros(shapes.get(name, 0), spec.dtype) for name, spec in ARRAY_SPECS.items()}
    arrays.update(layers=network.layers, parameters=network.parameters, signals=network.signals)
    arrays |= allocate_front_end(config, slot_count, forecast_count, network)
    if kind == dispatch.AUTO_REGRESSOR:
        arrays["covariance"] = build_prior_covariance(feature_count)
        arrays["regressor"]["linear"]["mean_error"] = 1.0
    if dispatch.reads_trunk(config) and not slot_count:
        _remove_network(arrays)
    _apply_config(arrays, config, kind)
    return arrays


def _get_regressor_shapes(config: ModelConfig, forecast_count: int) -> dict[str, Any]:
    shapes: dict[str, Any] = {"regressor": 1, "regressor_contexts": forecast_count}
    if config.is_head:
        shapes["pending_signals"] = forecast_count, SIGNAL_COUNT
        return shapes | {"readout": 1, "residual_profile": HEAD_BIN_COUNT}
    return shapes | {"target_history": 1, "regressor_trunk": 1, "residual_profile": TRUNK_BIN_COUNT}


def _remove_network(arrays: Arrays) -> None:
    """Reduce the `arrays` of a head without inputs to those of its linear model."""
    for name in ("layers", "units"):
        arrays[name] = arrays[name][:0]
    for name in ("parameters", "signals", "pending_features"):
        arrays[name] = arrays[name][:, :0]
    arrays["covariance"] = build_prior_covariance(CORE_FEATURES)


def _apply_config(arrays: Arrays, config: ModelConfig, kind: int) -> None:
    is_auto, component_mask = config.model == "auto", compute_component_mask(config.without)
    derived = {"kind": kind, "components": component_mask}
    for name in PLAN.names or ():
        arrays["core"]["plan"][name] = derived[name] if name in derived else getattr(config, name)
    arrays["core"]["diagnostics_random"]["state"] = config.seed ^ 0x5EED

    evaluator = arrays["evaluator"]
    evaluator["classify"], evaluator["horizon"] = config.classify, max(config.horizon, 1)
    evaluator["lead"], evaluator["has_duration"] = evaluator["horizon"], config.duration > 0
    evaluator["decided_at"], arrays["due_times"][:] = -1, np.nan

    overrides = {"rate": config.lr, "momentum": config.momentum, "decay": config.weight_decay}
    for name, default in TRAINING_DEFAULTS[config.model].items():
        arrays["training"][name] = default if overrides.get(name) is None else overrides[name]
    if kind == dispatch.AUTO_REGRESSOR and config.weight_decay is None:
        arrays["training"]["decay"] = REGRESSOR_DECAY
    if is_auto and config.lr is None and not config.has_future_inputs:
        # Feedback that is delayed by the horizon overshoots unless the steps are smaller.
        arrays["training"]["rate"] /= max(config.horizon, 1) ** 0.5
    arrays["training"]["random"]["state"] = config.seed

    monitor = arrays["learner"]["monitor"]
    monitor["preserves_output"] = is_auto
    if component_mask & REINITIALIZATION:
        monitor["dead_window_threshold"] = 10 if is_auto else 5


def copy_into_larger(old: Arrays, new: Arrays) -> None:
    """Copy the state `old` into `new`. Additional inputs and outputs start with zero weights."""
    for name in old.keys() - {"layers", "parameters", "signals", "covariance", *FRONT_END_ARRAYS}:
        copy_leading_block(old[name], new[name])
    covariance = unpack_matrix(new["covariance"])
    copy_leading_block(unpack_matrix(old["covariance"]), covariance)
    new["covariance"][:], new["learner"]["is_cached"] = pack_matrix(covariance), False
    if not len(old["layers"]):
        return
    new["layers"]["update_ratio"] = old["layers"]["update_ratio"]
    for index, (old_layer, new_layer) in enumerate(zip(old["layers"], new["layers"], strict=True)):
        # The first layer's further columns read the front end.
        column_count = None if index else 1 + old["pending_features"].shape[1]
        copy_leading_block(
            mlp.get_weight_matrices(old["parameters"], old_layer)[..., :column_count],
            mlp.get_weight_matrices(new["parameters"], new_layer),
        )
        inputs = old["signals"][:, old_layer["first_input"] :][:, : 1 + old_layer["fan_in"]]
        copy_leading_block(inputs[:, :column_count], new["signals"][:, new_layer["first_input"] :])
        units = old["signals"][:, old_layer["first_node"] :][:, : old_layer["width"]]
        copy_leading_block(units, new["signals"][:, new_layer["first_node"] :])
    if len(old["front_end"]):
        copy_front_end(old, new)


def reset_slot(arrays: Arrays, config: ModelConfig, slot: int) -> None:
    """Erase what the model of `config` with `arrays` knows of `slot`. Its weights become 0."""
    first_feature, count = dispatch.KINDS[dispatch.get_kind(config)].FEATURE_COUNTS
    start = first_feature + slot * count
    features = slice(start, start + count)
    arrays["slots"][slot] = 0
    arrays["pending_features"][:, features] = 0
    arrays["learner"]["is_cached"] = False
    mlp.get_weight_matrices(arrays["parameters"], arrays["layers"][0])[..., 1:][..., features] = 0
    arrays["regressor"]["linear"]["weights"][:, features] = 0
    covariance = unpack_matrix(arrays["covariance"])
    covariance[features] = covariance[:, features] = 0
    np.fill_diagonal(covariance[features, features], PRIOR_VARIANCE)
    arrays["covariance"][:] = pack_matrix(covariance)
    if len(arrays["front_end"]):
        reset_window_features(arrays, features)
    trial_slots = arrays["pending_trials"]["slot"]
    trial_slots[trial_slots == slot] = -1


def copy_leading_block(source: NDArray[Any], target: NDArray[Any]) -> None:
    if source.size:
        target[tuple(map(slice, source.shape))] = source
