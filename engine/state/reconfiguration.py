"""Moves a model's state to another config, so that a change of options keeps what still holds."""

from typing import Final

import numpy as np

from engine.evaluation.metrics import CHALLENGER, CONTROL, MODEL, NETWORK, NO_CHANGE
from engine.models.config import ModelConfig
from engine.state.allocation import copy_leading_block
from engine.state.schema import Arrays

_EVALUATION_ARRAYS: Final = (
    *("evaluator", "observations", "pending_forecasts", "pending_probabilities", "auc"),
    *("schedule", "due_times", "error_drift", "bias_monitor", "log_loss_drift"),
)


def copy_with_diagnostics(
    old: Arrays, old_config: ModelConfig, new: Arrays, new_config: ModelConfig
) -> None:
    """Copy the state `old` into the blank `new`, whose config differs only in its diagnostics."""
    for name, array in old.items():
        if array.shape == new[name].shape:
            new[name][...] = array
    plan = new["core"]["plan"]
    plan["control"], plan["ensemble"] = new_config.control, new_config.ensemble
    if old_config.control != new_config.control:
        _restart_scores(new, CONTROL)
    if old_config.ensemble != new_config.ensemble:
        new["auxiliary"]["spread"] = 0
    if old_config.importance != new_config.importance:
        new["slots"]["importance"], new["pending_trials"]["slot"] = 0, -1


def copy_evaluation(old: Arrays, new: Arrays) -> None:
    """Give the untrained `new` the cases, the pending forecasts and the scores of `old`.

    Only the scores of an external prediction and of the baselines continue. The new predictor did
    not make the pending forecasts, so it counts as having predicted no change in them.
    """
    for name in _EVALUATION_ARRAYS:
        copy_leading_block(old[name], new[name])
    for name in ("clock", "untrainable_count"):
        new["core"][name] = old["core"][name]
    plan, evaluator, forecasts = new["core"]["plan"], new["evaluator"], new["pending_forecasts"]
    plan["horizon"] = old["core"]["plan"]["horizon"]
    evaluator["saturation"], evaluator["has_new_predictor"] = 0, True
    forecasts["is_untrainable"], new["pending_trials"]["slot"] = True, -1
    predictors, predictions = (
        [NETWORK, CHALLENGER if plan["judge"] else MODEL],
        forecasts["predictions"],
    )
    predictions[:, predictors] = predictions[:, [NO_CHANGE]]
    predictions[:, CONTROL] = np.nan
    for predictor in (*predictors, CONTROL):
        _restart_scores(new, predictor)


def _restart_scores(arrays: Arrays, predictor: int) -> None:
    scores = arrays["evaluator"]["scores"]
    scores["error_sums"][:, predictor] = scores["recent_errors"][:, predictor] = 0
    scores["start_counts"][:, predictor] = scores["count"]
