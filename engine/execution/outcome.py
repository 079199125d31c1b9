"""What the engine reports for each case and horizon."""

import math
from typing import Final

import numpy as np

from engine.evaluation.metrics import MODEL, NO_CHANGE
from engine.jit.decorators import Record, jit_kernel
from engine.state.schema import open_state

# The bits of `events`.
DRIFT_EVENT: Final = 1
VERDICT_EVENT: Final = 2
REINITIALIZATION_EVENT: Final = 4
ROLLBACK_EVENT: Final = 8
COLLAPSE_EVENT: Final = 16
LEAK_EVENT: Final = 32
BEST_VERDICT_EVENT: Final = 64
LOG_LOSS_EVENT: Final = 128
"""Set with DRIFT_EVENT when it is the log loss that rose."""
BIAS_EVENT: Final = 256
BIAS_RECOVERY_EVENT: Final = 512
SATURATION_EVENT: Final = 1024
SATURATION_RECOVERY_EVENT: Final = 2048
NETWORK_EVENTS: Final = (0, REINITIALIZATION_EVENT, ROLLBACK_EVENT)
"""Indexed by the result of `monitor_network`."""

CASE_FIELDS: Final = ("time", "actual", "prediction", "baseline", "lower", "upper", "probability")
NEXT_FIELDS: Final = ("time", "prediction", "lower", "upper", "probability")

OUTCOME = np.dtype(
    [
        ("model", "i8"),  # `Model.address`
        ("case", "i8"),  # -1 when a forecast was only issued
        *((name, "f8") for name in CASE_FIELDS),
        ("next_case", "i8"),  # -1 for a duration
        *((f"next_{name}", "f8") for name in NEXT_FIELDS),
        ("events", "i4"),
        ("verdict", "i4"),
        ("moved", "i8"),  # bit masks over the model's inputs
        ("suspects", "i8"),
        ("position", "i4"),  # of the case in its batch
        # Under these the scored forecast was pending, and the next one is. -1 where there is none.
        ("forecast_index", "i4"),
        ("next_forecast_index", "i4"),
        ("horizon_index", "i2"),
        # The forecast fell due at `time`, after the row of `case` and before that at `position`.
        ("is_between_rows", "?"),
        ("has_duration", "?"),
        ("verdict_vs_best", "i1"),
        # The rest is valid only with the event that it describes.
        ("best_rule", "i1"),  # an index into RULE_BASELINES
        ("is_new_normal", "?"),
        ("saturated_layer", "i1"),  # counted from 1, or a negative index into STAGE_NAMES
        ("saturation", "f4"),
        ("start_case", "i8"),
        *((name, "f8") for name in ("start_time", "expected", "observed")),
    ]
)


@jit_kernel
def reset_outcome(outcome: Record, model: int) -> None:
    """Clear the results in `outcome`, which is one of the model at the address `model`."""
    outcome.model, outcome.has_duration = model, open_state(model).core.plan.duration > 0
    outcome.case = outcome.next_case = outcome.forecast_index = outcome.next_forecast_index = -1
    outcome.prediction = outcome.baseline = outcome.lower = outcome.upper = math.nan
    outcome.next_time = outcome.next_prediction = outcome.next_lower = math.nan
    outcome.next_upper = outcome.probability = outcome.next_probability = math.nan
    outcome.events = outcome.verdict = outcome.moved = outcome.suspects = 0
    outcome.verdict_vs_best = 0


@jit_kernel
def write_forecast(outcome: Record, forecast: Record, index: int) -> None:
    """Report `forecast`, pending under `index`, in `outcome` as that of the current case."""
    outcome.forecast_index = index
    outcome.prediction = forecast.predictions[MODEL]
    outcome.baseline = forecast.predictions[NO_CHANGE]
    outcome.lower, outcome.upper = forecast.lower, forecast.upper
    outcome.probability = forecast.probability


@jit_kernel
def write_next_forecast(outcome: Record, forecast: Record, index: int) -> None:
    """Report `forecast`, stored under `index`, in `outcome` as that of a future case."""
    outcome.next_forecast_index = index if forecast.is_issued else -1
    outcome.next_time, outcome.next_prediction = forecast.time, forecast.predictions[MODEL]
    outcome.next_lower, outcome.next_upper = forecast.lower, forecast.upper
    outcome.next_probability = forecast.probability
