"""What the baselines know of a target's past. All horizons of the target share it."""

from typing import Final

from engine.evaluation.baselines import BASELINES
from engine.evaluation.best_baseline import RULE_ESTIMATORS
from engine.evaluation.trace import TRACE
from engine.jit.decorators import define_record

OBSERVATIONS: Final = define_record(baselines=BASELINES, trace=TRACE, rules=RULE_ESTIMATORS)
