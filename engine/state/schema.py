"""The arrays that make up the state of one model and its evaluator.

After a change other than adding or reordering fields, append to `engine.state.migrations`.
"""

from typing import Any, Final

import numpy as np
from numpy.typing import NDArray

from engine.diagnostics.auxiliary import AUXILIARY_STATE
from engine.diagnostics.collapse import COLLAPSE
from engine.diagnostics.importance import IMPORTANCE, TRIAL
from engine.diagnostics.leak import LEAK
from engine.evaluation.error_drift import DRIFT_DETECTOR
from engine.evaluation.evaluator import EVALUATOR
from engine.evaluation.observations import OBSERVATIONS
from engine.evaluation.pending_forecast import FORECAST
from engine.features.calendar import CLOCK
from engine.features.class_history import CLASS_HISTORY
from engine.features.exogenous import SAMPLING
from engine.features.input_selection import CANDIDATE, PROBE, SELECTION
from engine.features.scaling import BOUNDS
from engine.features.target_history import HISTORY
from engine.jit.arithmetic import RANDOM
from engine.jit.decorators import define_record
from engine.jit.state_accessor import ArraySpec, make_state_accessor
from engine.models.auto_classifier import CLASSIFIER, CLASSIFIER_CONTEXT
from engine.models.auto_regressor import REGRESSOR, REGRESSOR_TRUNK
from engine.models.classic_regressor import CLASSIC_REGRESSOR_STATE
from engine.models.learner import LEARNER
from engine.models.readout import READOUT
from engine.models.regressor_features import REGRESSOR_CONTEXT
from engine.monitoring.auc import AUC
from engine.monitoring.bias import BIAS_MONITOR
from engine.monitoring.log_loss_drift import LOG_LOSS_DRIFT
from engine.network.front_end import FRONT_END
from engine.network.mlp import LAYER, TRAINING, Network
from engine.network.saturation import UNIT
from engine.state.field_table import ENTRY, FIELD, INPUT_MAP, TABLE_HEADER

Arrays = dict[str, NDArray[Any]]

PLAN = define_record(
    kind="i8",  # an index into `engine.models.dispatch.KINDS`
    horizon="i8",  # in cases; for a duration an estimate, which changes
    duration="f8",
    components="i8",
    ensemble="i8",
    classify="?",
    is_head="?",
    has_future_inputs="?",
    judge="?",
    shared_scale="?",
    control="?",
    shuffled="?",
)
"""The `ModelConfig`, as compiled code reads it."""

CORE = define_record(
    plan=PLAN,
    clock=CLOCK,
    untrainable_count="i8",  # the next cases whose forecasts were issued before a gap
    diagnostics_random=RANDOM,  # separate, so that no diagnostic changes a prediction
)

SCHEDULE = define_record(
    pending_count="i8",
    next_index="i8",  # of the pending forecast that is due first
    next_due="f8",
    last_due="f8",
    latest_index="i8",  # of the last forecast, which may not be pending
    has_forecast="?",
    round_end="f8",  # forecasts that are due earlier overlap the first of the current round
    sample_count="i8",
    mean_interval="f8",
)
"""The pending forecasts of a duration."""

SLOT = define_record(
    sampling=SAMPLING,
    applied_bounds=BOUNDS,  # those to which the weights were last adjusted
    collapse=COLLAPSE,
    leak=LEAK,
    importance=IMPORTANCE,
)

_FLOAT32 = np.dtype(np.float32)
ARRAY_SPECS: Final = {
    "core": ArraySpec(CORE, 0),
    "slots": ArraySpec(SLOT, 1),
    # The evaluator.
    "evaluator": ArraySpec(EVALUATOR, 0),
    "pending_forecasts": ArraySpec(FORECAST, 1),
    "pending_probabilities": ArraySpec(_FLOAT32, 2),
    "auc": ArraySpec(AUC, 0),  # empty for numbers
    # Empty unless the horizon is a duration.
    "schedule": ArraySpec(SCHEDULE, 0),
    "due_times": ArraySpec(np.dtype(np.float64), 1),  # NaN at a free index
    # Empty in a head.
    "observations": ArraySpec(OBSERVATIONS, 0),
    "error_drift": ArraySpec(DRIFT_DETECTOR, 0),
    "bias_monitor": ArraySpec(BIAS_MONITOR, 0),  # empty for classes
    "log_loss_drift": ArraySpec(LOG_LOSS_DRIFT, 0),  # empty for numbers
    # Every kind of model.
    "learner": ArraySpec(LEARNER, 0),
    "pending_features": ArraySpec(_FLOAT32, 2),
    "units": ArraySpec(UNIT, 1),
    "training": ArraySpec(TRAINING, 0),
    "layers": ArraySpec(LAYER, 1),
    "parameters": ArraySpec(_FLOAT32, 2),
    "signals": ArraySpec(_FLOAT32, 2),
    # Empty without a front end.
    "front_end": ArraySpec(FRONT_END, 1),
    "front_end_signals": ArraySpec(_FLOAT32, 2),
    "windows": ArraySpec(_FLOAT32, 2),
    # Empty unless the model's kind uses them.
    "regressor": ArraySpec(REGRESSOR, 0),
    "regressor_contexts": ArraySpec(REGRESSOR_CONTEXT, 1),
    "covariance": ArraySpec(_FLOAT32, 2),
    "residual_profile": ArraySpec(_FLOAT32, 1),
    "target_history": ArraySpec(HISTORY, 0),  # this and the next only in a trunk
    "regressor_trunk": ArraySpec(REGRESSOR_TRUNK, 0),
    "readout": ArraySpec(READOUT, 0),  # this and the next only in a head
    "pending_signals": ArraySpec(np.dtype(np.int8), 2),
    "classic_regressor": ArraySpec(CLASSIC_REGRESSOR_STATE, 0),
    "class_history": ArraySpec(CLASS_HISTORY, 0),
    "classifier": ArraySpec(CLASSIFIER, 0),
    "classifier_contexts": ArraySpec(CLASSIFIER_CONTEXT, 1),
    # Empty unless the diagnostic is enabled.
    "auxiliary": ArraySpec(AUXILIARY_STATE, 1),
    "slot_reservoir": ArraySpec(SLOT, 1),
    "field_reservoir": ArraySpec(FIELD, 1),
    "pending_trials": ArraySpec(TRIAL, 1),
    # Empty unless there are more inputs than slots.
    "selection": ArraySpec(SELECTION, 1),
    "candidates": ArraySpec(CANDIDATE, 1),
    "pending_probes": ArraySpec(PROBE, 1),
}

EXTERNAL_SPECS: Final = {
    "input_map": ArraySpec(INPUT_MAP, 0),
    "table_header": ArraySpec(TABLE_HEADER, 0),
    "entries": ArraySpec(ENTRY, 1, is_indirect=True),
}
"""What a model shares with others, outside its block."""

open_state = make_state_accessor(ARRAY_SPECS | EXTERNAL_SPECS, {"network": Network})
"""In compiled code, return the `State` at a `Model.address`."""
