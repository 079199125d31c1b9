"""Continuing a numeric `auto` model that was saved before it had a gate.

Its history is replayed, and its profiles are copied. The weights of the level and of the inputs
are kept, since those features are unchanged. The network's output starts again at 0, because it
now corrects the linear model.
"""

from collections.abc import Mapping
from typing import Any, Final

import numpy as np
from numpy.typing import NDArray

from engine.features.level_history import MAX_LAG, MAX_STORED
from engine.features.seasonal_profiles import BIN_COUNTS, DAILY, FIRST_BINS, WEEKLY
from engine.features.target_history import add_level
from engine.jit.decorators import Floats, Records, jit_entry_point
from engine.limits import LARGEST
from engine.models.expert_weights import LINEAR_EXPERT, NO_CHANGE_EXPERT
from engine.models.regressor_features import LEVEL_FEATURE, TARGET_FEATURES
from engine.network.mlp import LAYER, copy_parameters, get_weight_matrices
from engine.state.migrations import OLD_REGRESSOR
from engine.state.schema import Arrays

type Fields = Mapping[str, NDArray[Any]]

OLD_TARGET_FEATURES: Final = 27
OLD_LEVEL_FEATURE: Final = 1
OLD_NO_CHANGE_EXPERT: Final = 0


def migrate_regressor(old: Fields, arrays: Arrays) -> None:
    """Complete `arrays` from the fields `old`, which `convert_arrays` withheld, by their paths.

    Raise ValueError if they do not have the names and shapes of a saved model.
    """
    try:
        with np.errstate(all="ignore"):
            _restore_history(old, arrays)
            _restore_weights(old, arrays)
            _restore_expert_weights(old, arrays)
    except (KeyError, IndexError) as error:
        raise ValueError(f"the stored regressor is incomplete: {error}") from None


def _restore_history(old: Fields, arrays: Arrays) -> None:
    history, clock = arrays["target_history"], arrays["core"]["clock"][0]
    prefix = f"{OLD_REGRESSOR}.history."
    count = min(max(int(old[prefix + "neighbors.count"][0]), 0), MAX_LAG) + 1
    offsets = old[prefix + "neighbors.levels"][0, -count:].astype(np.float64)
    levels = history["series"]["level"][0] + offsets * old[prefix + "neighbors.unit"][0]
    if history["series"]["level_count"][0] <= 0:
        return
    history["period"] = clock["period"]
    times = clock["last_time"] - clock["period"] * np.arange(len(levels))[::-1]
    levels, unit = np.clip(levels, -LARGEST, LARGEST), history["series"]["unit"][0]
    history["levels"]["unit"] = unit
    profiles, shift = history["profiles"][0], old[prefix + "total_shift"][0] - levels[0]
    for old_index, profile in enumerate((DAILY, WEEKLY) if unit > 0 else ()):
        bins = slice(FIRST_BINS[profile], FIRST_BINS[profile] + BIN_COUNTS[profile])
        old_bins = 0, old_index, slice(BIN_COUNTS[profile])
        means = (old[prefix + "profiles.levels"][old_bins] + shift) / unit
        profiles["means"][bins] = profiles["latest"][bins] = np.clip(means, -MAX_STORED, MAX_STORED)
        profiles["counts"][bins] = np.minimum(old[prefix + "profiles.counts"][old_bins], 255)
    _add_levels(history, levels, times)
    history["outliers"]["is_withheld"] = history["series"]["rejected_count"] > 0


@jit_entry_point
def _add_levels(histories: Records, levels: Floats, times: Floats) -> None:
    for index in range(len(levels)):
        add_level(histories[0], levels[index], times[index])


def _restore_expert_weights(old: Fields, arrays: Arrays) -> None:
    """Keep the standing of no-change, and start with the linear model, which knows the inputs."""
    experts, linear = arrays["regressor"]["experts"][0], arrays["regressor"]["linear"][0]
    unit = float(old[f"{OLD_REGRESSOR}.history.unit"][0])
    if old[f"{OLD_REGRESSOR}.linear.update_count"][0] <= 0 or not unit > 0:
        return
    linear["mean_error"] = old[f"{OLD_REGRESSOR}.linear.mean_error"][0]
    experts["count"], experts["mean_error"], experts["regrets"] = 1, unit * linear["mean_error"], 2
    experts["regrets"][LINEAR_EXPERT] = 0
    regrets = old[f"{OLD_REGRESSOR}.experts.regrets"][0]
    experts["regrets"][NO_CHANGE_EXPERT] = regrets[OLD_NO_CHANGE_EXPERT]
    experts["weights"] = np.exp(-experts["regrets"]) / np.exp(-experts["regrets"]).sum()


def _restore_weights(old: Fields, arrays: Arrays) -> None:
    input_features = np.arange(arrays["pending_features"].shape[1] - TARGET_FEATURES)
    old_features = np.r_[OLD_LEVEL_FEATURE, OLD_TARGET_FEATURES + input_features]
    features = np.r_[LEVEL_FEATURE, TARGET_FEATURES + input_features]

    weights, old_weights = (
        arrays["regressor"]["linear"]["weights"][0],
        old[f"{OLD_REGRESSOR}.linear.weights"][0],
    )
    is_linear = features < len(arrays["covariance"])
    weights[0], weights[features[is_linear]] = old_weights[0], old_weights[old_features[is_linear]]

    layers = arrays["layers"]
    arrays["learner"]["is_cached"] = False
    arrays["learner"]["monitor"][["case_count", "loss", "baseline_loss"]] = 0
    arrays["training"][["gathered", "moment_steps"]] = 0
    if not arrays["learner"]["is_initialized"][0]:
        return
    for index, layer in enumerate(layers[:-1]):
        old_layer = np.array(
            [tuple(old[f"layers.{name}"][index] for name in LAYER.names or ())], LAYER
        )[0]
        source = get_weight_matrices(old["parameters"], old_layer)[:, : layer["width"]]
        target = get_weight_matrices(arrays["parameters"], layer)
        if not index:
            old_matrices, source = source, np.zeros((len(source), *target.shape[1:]))
            source[..., np.r_[0, features + 1]] = old_matrices[..., np.r_[0, old_features + 1]]
        copy_parameters(source, target)
