"""Learns from the gaps between a stream's messages how long a silence may last.

A periodic stream is late after a few periods. One that publishes on change may be idle for a night
or a weekend, which its mean interval does not show.
"""

import math
from typing import Final

from engine.jit import Record, define_record, jit_kernel
from streamer.streams.native import build_template

SILENT_INTERVALS: Final = 10
SILENT_SECONDS: Final = 60
"""The lowest timeout."""
_DAY_SECONDS: Final = 86_400
IDLE_TIMEOUT_SECONDS: Final = 4 * _DAY_SECONDS
"""The lowest timeout of a stream that may have idle periods. It covers a long weekend."""
_IDLE_SECONDS: Final = 7200
"""A longer gap is an idle period, and not the interval of a heartbeat."""
_GENERATION_SECONDS: Final = 8 * _DAY_SECONDS
_PAUSE_FACTOR: Final = 2.5
_BURST_SECONDS: Final = 2.0
"""Messages within this time count as one, so every fast stream is periodic."""
_MIN_PERIODIC_GAPS: Final = 4
_MIN_PERIODIC_MESSAGES: Final = 50
_MIN_IRREGULAR_GAPS: Final = 20
_AVERAGED_GAPS: Final = 32
_MAX_IRREGULARITY: Final = 0.2
"""Exponentially distributed gaps have 0.5."""
_CONCLUSIVE_GAPS: Final = 10

SILENCE: Final = define_record(
    timeout="f8",  # NaN while there are too few messages to tell
    message_count="i8",
    # Of the message that ended the last gap.
    receive_time="f8",
    own_time="f8",
    # Normal gaps, which are those within the timeout.
    gap_count="i8",
    last_gap="f8",
    mean_gap="f8",
    irregularity="f8",  # the mean of |a - b| / (a + b) over consecutive gaps a and b
    longest_gap="f8",
    previous_longest_gap="f8",  # of the previous generation
    generation_start="f8",
    age="f8",  # the sum of all gaps
    # Gaps past the timeout.
    last_outage="f8",
    last_outage_age="f8",
    recurring_outage="f8",
)
SILENCE_TEMPLATE: Final = build_template(
    SILENCE, **dict.fromkeys(("timeout", "receive_time", "own_time"), math.nan)
)


@jit_kernel
def observe_message(silence: Record, receive_time: float, own_time: float, is_late: bool) -> None:
    """Update `silence` with a message that came at `receive_time` and is stamped `own_time`.

    Either time may be NaN. If `is_late`, it waited in a broker, and its arrival ends no gap.
    """
    silence.message_count += 1
    # Arrivals show the pauses between uploads, and own times the period within an upload.
    gap = 0.0
    if not is_late and receive_time - silence.receive_time > gap:
        gap = receive_time - silence.receive_time
    if own_time - silence.own_time > gap:
        gap = own_time - silence.own_time
    has_gap = gap >= _BURST_SECONDS
    if has_gap or is_late or not receive_time >= silence.receive_time:
        silence.receive_time = receive_time
    if not math.isnan(own_time) and (has_gap or not own_time >= silence.own_time):
        silence.own_time = own_time
    if has_gap:
        _observe_gap(silence, gap)
    if has_gap or silence.message_count == _MIN_PERIODIC_MESSAGES:
        silence.timeout = _compute_timeout(silence)


@jit_kernel
def _observe_gap(silence: Record, gap: float) -> None:
    """One outage must not hide the next, so it raises the timeout only when it recurs."""
    if silence.age - silence.last_outage_age > _GENERATION_SECONDS:
        silence.last_outage = silence.recurring_outage = 0.0
    silence.age += gap
    if gap > silence.timeout:
        silence.recurring_outage = max(silence.recurring_outage, min(gap, silence.last_outage))
        silence.last_outage, silence.last_outage_age = gap, silence.age
        return
    if silence.age - silence.generation_start > _GENERATION_SECONDS:
        silence.previous_longest_gap, silence.longest_gap = silence.longest_gap, 0.0
        silence.generation_start = silence.age
    silence.longest_gap = max(silence.longest_gap, gap)
    if silence.gap_count:
        change = abs(gap - silence.last_gap) / (gap + silence.last_gap)
        weight = 1 / min(silence.gap_count, _AVERAGED_GAPS)
        silence.irregularity += weight * (change - silence.irregularity)
    silence.gap_count, silence.last_gap = silence.gap_count + 1, gap
    silence.mean_gap += (gap - silence.mean_gap) / min(silence.gap_count, _AVERAGED_GAPS)


@jit_kernel
def _compute_timeout(silence: Record) -> float:
    longest_gap = max(silence.longest_gap, silence.previous_longest_gap)
    timeout = max(float(SILENT_SECONDS), _PAUSE_FACTOR * silence.recurring_outage)
    is_idle_at_times = longest_gap > _IDLE_SECONDS
    if _is_periodic(silence):
        period_timeout = SILENT_INTERVALS * silence.mean_gap
        if not (is_idle_at_times and longest_gap > period_timeout):
            return float(max(timeout, period_timeout, _PAUSE_FACTOR * longest_gap))
    elif silence.gap_count < _MIN_IRREGULAR_GAPS:
        return math.nan
    if is_idle_at_times or silence.age < _DAY_SECONDS:
        timeout = max(timeout, IDLE_TIMEOUT_SECONDS)
    return float(max(timeout, SILENT_INTERVALS * longest_gap))


@jit_kernel
def _is_periodic(silence: Record) -> bool:
    """Few gaps can be similar by chance, so they must agree more closely."""
    if silence.gap_count < _MIN_PERIODIC_GAPS:
        is_fast = silence.longest_gap < 2 * _BURST_SECONDS
        return bool(is_fast and silence.message_count >= _MIN_PERIODIC_MESSAGES)
    evidence = min(silence.gap_count / _CONCLUSIVE_GAPS, 1.0)
    return bool(silence.irregularity < evidence * _MAX_IRREGULARITY)
