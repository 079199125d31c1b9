"""The daemon's best simple rule, run over the rows of a table."""

from typing import Final

import numpy as np

from engine.audit.dataset import Table
from engine.evaluation.best_baseline import RULE_BASELINES, score_best_baseline, sync_period
from engine.evaluation.evaluator import EVALUATOR, add_observation, open_forecast
from engine.evaluation.observations import OBSERVATIONS
from engine.evaluation.pending_forecast import FORECAST
from engine.evaluation.trace import TRACE_COLUMNS
from engine.jit.decorators import Floats, Integers, Records, define_record, jit_entry_point

_CASE: Final = define_record(case="i8", **dict.fromkeys(TRACE_COLUMNS, "f8"))


def compute_best_baseline_errors(table: Table, horizon: int, rows: Integers) -> tuple[Floats, str]:
    """Return the best rule's errors, by row and target, on the `rows` of `table` at `horizon`.

    Each prediction uses only earlier rows. Also return the baseline that was chosen most often.
    """
    horizon, shape = max(horizon, 1), table.targets.T.shape
    times = np.full(shape[1], np.nan) if table.times is None else table.times
    errors, rules = np.zeros(shape), np.zeros(shape, np.int64)
    for column, values in enumerate(np.array(table.targets.T, np.float64, order="C")):
        evaluator = np.zeros(1, EVALUATOR)
        evaluator["classify"], evaluator["horizon"] = table.class_count > 0, horizon
        evaluator["lead"] = horizon
        state = (
            evaluator,
            np.zeros(1, OBSERVATIONS),
            np.zeros(horizon, FORECAST),
            np.zeros(1, _CASE),
        )
        _run_rules(*state, values, times, errors[column], rules[column])
    names, counts = np.unique(np.take(RULE_BASELINES, rules[:, rows]), return_counts=True)
    return errors[:, rows].T, str(names[counts.argmax()])


@jit_entry_point
def _run_rules(
    evaluators: Records,
    observations: Records,
    forecasts: Records,
    cases: Records,
    values: Floats,
    times: Floats,
    errors: Floats,
    rules: Integers,
) -> None:
    evaluator, case, horizon = evaluators[0], cases[0], len(forecasts)
    for row in range(len(values)):
        forecast = forecasts[row % horizon]
        errors[row] = score_best_baseline(evaluator, observations[0], forecast, values[row])
        case.case, case.time, case.actual = row, times[row], values[row]
        evaluator.case_count += 1
        add_observation(evaluator, observations[0], case, 0)
        sync_period(evaluator, observations[0])
        if row + horizon < len(values):
            open_forecast(evaluator, observations[0], forecast, times[row + horizon])
            rules[row + horizon] = evaluator.best.rule
