"""Which pending forecast a row resolves, for a horizon in cases or a duration.

A forecast of a duration is due at the time of its origin plus the duration, and is scored against
the value in force then. Whether it is scored is decided when it is issued.
"""

import math
from typing import Final

from engine.features.calendar import predict_time
from engine.jit.arithmetic import compute_ewma_weight, fill_array
from engine.jit.decorators import Record, jit_kernel, jit_leaf
from engine.jit.state_accessor import State
from engine.limits import MAX_HORIZON, MAX_SCORED_PER_DURATION

TIME_TOLERANCE: Final = 2e-6
"""Seconds. A sum of epoch times is rounded by less than this."""
MAX_JITTER: Final = 0.1
"""As a fraction of the interval between readings."""
MAX_CLOCK_DRIFT: Final = 0.001
INTERVAL_RATE: Final = 0.01
MAX_LEAD: Final = 1e9


@jit_leaf
def is_overdue(state: State, time: float) -> bool:
    """Return whether a forecast of `state`, which has a duration, fell due before `time`."""
    schedule, core = state.schedule, state.core
    if not (schedule.pending_count and schedule.next_due < time - TIME_TOLERANCE):
        return False
    return bool(time - schedule.next_due > _estimate_jitter(core.clock, core.plan.duration))


@jit_kernel
def _estimate_jitter(clock: Record, duration: float) -> float:
    """Return how late a reading of `clock` can be after `duration`, or 0 if the feed is irregular.

    Without this allowance, half of a regular feed's forecasts would miss the reading they are for.
    """
    deviation, limit = 0.0, MAX_JITTER * clock.period
    for interval in clock.intervals:
        deviation = max(deviation, abs(interval - clock.period))
    if clock.interval_count < len(clock.intervals) or not deviation <= limit:
        return 0.0
    return float(min(4 * deviation + MAX_CLOCK_DRIFT * duration, limit))


@jit_leaf
def lacks_forecast_index(state: State) -> bool:
    """Return whether `state` has a duration, and no index for another forecast."""
    return bool(state.core.plan.duration and state.schedule.pending_count >= len(state.due_times))


@jit_kernel
def take_forecast_index(state: State, time: float) -> int:
    """Return the index of the earliest forecast of `state` that is due at `time`, or a free one.

    The index is free for the next forecast once that one is scored.
    """
    evaluator = state.evaluator
    if not state.core.plan.duration:
        return int(evaluator.case_count % evaluator.horizon)
    schedule, due_times = state.schedule, state.due_times
    if time < state.core.clock.last_time and evaluator.case_count:
        _discard_forecasts(state)
    if not (schedule.pending_count and schedule.next_due <= time + TIME_TOLERANCE):
        index = schedule.latest_index
        for _ in range(len(due_times)):
            if math.isnan(due_times[index]):
                break
            index = index + 1 if index + 1 < len(due_times) else 0
        return int(index)
    index = schedule.next_index
    if not evaluator.round_continues:
        schedule.round_end = schedule.next_due + state.core.plan.duration - TIME_TOLERANCE
    due_times[index], schedule.next_due = math.nan, math.inf
    schedule.pending_count -= 1
    for other in range(len(due_times)):
        if due_times[other] < schedule.next_due:
            schedule.next_due, schedule.next_index = due_times[other], other
    evaluator.round_continues = schedule.next_due < schedule.round_end
    return int(index)


@jit_kernel
def _discard_forecasts(state: State) -> None:
    """After a clock reset, no due time refers to the feed's clock."""
    fill_array(state.due_times, math.nan)
    state.schedule.pending_count, state.evaluator.round_continues = 0, False
    for forecast in state.pending_forecasts:
        forecast.is_issued = False


@jit_kernel
def update_lead(state: State, time: float, after_gap: bool) -> None:
    """Estimate how many cases the duration of `state` spans, given a new case at `time`."""
    schedule, plan, evaluator = state.schedule, state.core.plan, state.evaluator
    interval = time - state.core.clock.last_time
    if after_gap or not (evaluator.case_count and interval >= 0):
        return
    schedule.sample_count += 1
    rate = compute_ewma_weight(schedule.sample_count, INTERVAL_RATE)
    schedule.mean_interval += rate * (interval - schedule.mean_interval)
    evaluator.lead = max(int(min(plan.duration / schedule.mean_interval, MAX_LEAD) + 0.5), 1)
    plan.horizon = min(evaluator.lead, MAX_HORIZON)
    evaluator.horizon = min(evaluator.lead, MAX_SCORED_PER_DURATION)


@jit_leaf
def compute_due_time(state: State) -> float:
    """Return the time that a forecast from the last case of `state` is for."""
    core = state.core
    if core.plan.duration:
        return float(core.clock.last_time + core.plan.duration)
    return predict_time(core.clock, core.plan.horizon)


@jit_kernel
def schedule_forecast(state: State, index: int) -> None:
    """Let the new forecast `index` of `state`, which has a duration, wait for its due time.

    It is not scored if it follows the last scored one too closely, which bounds the memory.
    """
    schedule, forecast = state.schedule, state.pending_forecasts[index]
    schedule.latest_index, schedule.has_forecast = index, not math.isnan(forecast.time)
    spacing = state.core.plan.duration / MAX_SCORED_PER_DURATION - TIME_TOLERANCE
    is_close = schedule.pending_count and forecast.time < schedule.last_due + spacing
    if is_close or not schedule.has_forecast or schedule.pending_count > MAX_SCORED_PER_DURATION:
        forecast.is_issued = False
    if forecast.is_issued:
        state.due_times[index] = schedule.last_due = forecast.time
        if not schedule.pending_count:
            schedule.next_due, schedule.next_index = forecast.time, index
        schedule.pending_count += 1


@jit_leaf
def get_latest_index(state: State) -> int:
    """Return the index of the forecast that `state` issued at its last case."""
    if state.core.plan.duration:
        return int(state.schedule.latest_index)
    return int((state.evaluator.case_count - 1) % state.evaluator.horizon)
