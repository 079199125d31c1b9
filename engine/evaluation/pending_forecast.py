"""A forecast that waits for its actual value, with all that is needed to score it."""

from engine.evaluation.best_baseline import RULE_PREDICTIONS
from engine.evaluation.intervals import INTERVAL_CONTEXT
from engine.evaluation.metrics import PREDICTOR_COUNT
from engine.jit.decorators import define_record

FORECAST = define_record(
    is_issued="?",
    is_untrainable="?",  # the current predictor did not make it
    time="f8",  # the expected time of the case
    predictions=("f8", PREDICTOR_COUNT),
    lower="f8",
    upper="f8",
    probability="f8",
    interval_context=INTERVAL_CONTEXT,
    rule_predictions=RULE_PREDICTIONS,
)
