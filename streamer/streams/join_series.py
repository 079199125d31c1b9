"""`--join`: the recent samples of a joined field, and the compiled code that writes and reads them.

Both happen in the record loop, so a row sees exactly the samples that precede it in the journal.
"""

import math
from typing import Final

from engine.jit import Floats, Integers, Record, define_record, jit_kernel
from streamer.streams.event_time import GAP_FACTOR, MIN_ARRIVAL_GAP_SECONDS, observe_interval
from streamer.streams.history import count_entries_until
from streamer.streams.native import ARRAY_REFERENCE, view_record, view_reference
from streamer.streams.state import ACCEPTED_RECORD

FIRST_SAMPLE_SECONDS: Final = 86_400.0
"""How long a sample is valid if no earlier one shows the interval of its series."""
MAX_SUPPLIERS: Final = 4
"""The streams that can supply one future input."""
_STEP_TOLERANCE: Final = 0.25
"""A sample this fraction of an interval after an estimated time counts as being at that time."""

SAMPLE: Final = define_record(
    time="f8",  # -inf if it is unknown
    value="f8",  # NaN ends the previous value
    arrival_time="f8",
    # Estimated from the earlier samples alone, so no later one changes when this one goes stale.
    mean_interval="f4",
    interval_count="i4",
)
SERIES: Final = define_record(
    count="i8",
    last_index="i8",  # of the sample that was written last; in a preloaded series, the current row
    is_future="?",  # it supplies a future input
    is_changed="?",
    was_read="?",
    was_found="?",  # a read has found a valid sample
    last_origin="f8",
    samples=ARRAY_REFERENCE,  # by time, and revisions of one time by arrival
)
JOIN_OUTPUT: Final = define_record(series="i8", preloaded_series="i8")
"""The addresses of the `SERIES` of one field, or 0. A preloaded one holds a table's column."""

# How a joined input is read.
AT_ORIGIN, AFTER_DURATION, AFTER_CASES, AFTER_ROWS = range(4)
JOINED_INPUT: Final = define_record(
    field="i8",
    mode="i8",
    offset="f8",  # the horizon, in the unit of `mode`
    max_age="f8",  # NaN derives it from the series
    series=("i8", MAX_SUPPLIERS),  # addresses, or 0
)


@jit_kernel
def has_full_series(stream: Record) -> bool:
    """Return whether a series that `stream` writes must be trimmed before the next record."""
    for output in view_reference(stream.join_outputs, JOIN_OUTPUT):
        if output.series:
            series = view_record(output.series, SERIES)
            if series.count >= series.samples.length:
                return True
    return False


@jit_kernel
def write_samples(
    stream: Record, fields: Integers, row: Floats, own_time: float, header: Record
) -> bool:
    """Add the joined fields of `row` to their series. Return whether it is stamped ahead.

    A record is taken to be stamped ahead if it holds a future input, unless it is a table's.
    """
    outputs, is_ahead = view_reference(stream.join_outputs, JOIN_OUTPUT), False
    time = header.arrival_time if math.isnan(own_time) else own_time
    has_exact_time = not math.isnan(time)
    time = time if has_exact_time else header.receive_time
    for column in range(len(row)):
        if fields[column] >= len(outputs):
            continue
        output = outputs[fields[column]]
        if output.preloaded_series:
            series = view_record(output.preloaded_series, SERIES)
            is_timed = not math.isnan(time)
            series.last_index = _find_sample(series, time) if is_timed else series.last_index + 1
        if output.series:
            series = view_record(output.series, SERIES)
            is_ahead |= series.is_future and not output.preloaded_series
            stamp = time
            if math.isnan(time):
                stamp = float(series.count) if stream.only_writes_samples else -math.inf
            _insert_sample(series, stamp, row[column], header.arrival_time, has_exact_time)
    return is_ahead


@jit_kernel
def _insert_sample(
    series: Record, time: float, value: float, arrival_time: float, has_exact_time: bool
) -> None:
    samples, index = view_reference(series.samples, SAMPLE), _find_sample(series, time) + 1
    if index and samples[index - 1].time == time:
        previous = samples[index - 1]
        if previous.value == value:
            return
        if not arrival_time > previous.arrival_time:  # No row can tell the two revisions apart.
            previous.value, series.is_changed = value, True
            return
    for later in range(series.count, index, -1):
        samples[later] = samples[later - 1]
    sample = samples[index]
    sample.time, sample.value, sample.arrival_time = time, value, arrival_time
    sample.mean_interval, sample.interval_count = 0.0, 0
    if index:
        previous = samples[index - 1]
        sample.mean_interval = previous.mean_interval
        sample.interval_count = previous.interval_count
        if has_exact_time and 0 < time - previous.time < math.inf:
            observe_interval(sample, time - previous.time)
    series.count, series.last_index, series.is_changed = series.count + 1, index, True


@jit_kernel
def _find_sample(series: Record, time: float) -> int:
    """Return the index of the last sample of `series` at or before `time`, or -1."""
    samples, low, high = view_reference(series.samples, SAMPLE), 0, series.count
    if high and samples[high - 1].time <= time:
        return int(high - 1)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if samples[middle].time <= time else (low, middle)
    return low - 1


@jit_kernel
def read_joined_inputs(stream: Record, time: float, values: Floats) -> None:
    """Write to `values` each joined input of the row of `stream` at `time`, or NaN."""
    origin = stream.last_receive_time if math.isnan(time) else time
    # A window closes at a tick or at a later record, and must give the same row either way.
    deadline = time + stream.window.lag if stream.window_length else stream.join_deadline
    inputs, step = view_reference(stream.joined_inputs, JOINED_INPUT), _estimate_step(stream, time)
    for index in range(len(inputs)):
        joined = inputs[index]
        if joined.mode == AFTER_ROWS:
            series = view_record(joined.series[0], SERIES)
            row = series.last_index + int(joined.offset)
            is_known = series.last_index >= 0 and row < series.count
            values[index] = (
                view_reference(series.samples, SAMPLE)[row].value if is_known else math.nan
            )
        elif joined.mode == AT_ORIGIN:
            values[index] = _read_input(joined, origin, origin, 0.0, deadline)
        elif joined.mode == AFTER_DURATION or not joined.offset:
            values[index] = _read_input(joined, origin, time + joined.offset, 0.0, deadline)
        else:
            due_time, tolerance = time + joined.offset * step, _STEP_TOLERANCE * step
            values[index] = _read_input(joined, origin, due_time, tolerance, deadline)


@jit_kernel
def _read_input(
    joined: Record, origin: float, time: float, tolerance: float, deadline: float
) -> float:
    """Return the latest value of `joined` that is valid at `time` and came before `deadline`."""
    if math.isnan(time) and joined.mode != AT_ORIGIN:
        return math.nan
    value, latest_time = math.nan, math.nan
    for address in joined.series:
        if not address:
            break
        series = view_record(address, SERIES)
        samples = view_reference(series.samples, SAMPLE)
        index = series.count - 1 if math.isnan(time) else _find_sample(series, time)
        if tolerance and index + 1 < series.count:
            lead = samples[index + 1].time - time
            if lead <= tolerance and (index < 0 or lead < time - samples[index].time):
                index = _find_sample(series, samples[index + 1].time)
        while index >= 0 and samples[index].arrival_time >= deadline:
            index -= 1
        series.is_changed, series.was_read, series.last_origin = True, True, origin
        if index < 0 or samples[index].time <= latest_time:
            continue
        if _is_valid(joined, series, index, time, deadline):
            value, latest_time, series.was_found = samples[index].value, samples[index].time, True
    return value


@jit_kernel
def _is_valid(joined: Record, series: Record, index: int, time: float, deadline: float) -> bool:
    samples = view_reference(series.samples, SAMPLE)
    age, interval = time - samples[index].time, samples[index].mean_interval
    if not math.isfinite(age):  # Without times, the order of arrival is all that is known.
        return bool(joined.mode == AT_ORIGIN)
    if not math.isnan(joined.max_age):
        return bool(age <= joined.max_age)
    if joined.mode != AT_ORIGIN:
        later = series.count - 1
        while later > index and samples[later].arrival_time >= deadline:
            later -= 1
        if later == index:  # The last point of a forecast says nothing past its own interval.
            return bool(age <= 0 or age < interval)
    if not interval:
        return bool(age <= FIRST_SAMPLE_SECONDS)
    return bool(age <= max(GAP_FACTOR * interval, MIN_ARRIVAL_GAP_SECONDS))


@jit_kernel
def _estimate_step(stream: Record, time: float) -> float:
    """Return the seconds between the rows of `stream` after `time`, or NaN."""
    if stream.window_length:
        return float(stream.window_length)
    history, end = (
        view_reference(stream.history, ACCEPTED_RECORD),
        count_entries_until(stream, time),
    )
    # The mean is too long for a while after each missed reading, so prefer an interval that recurs.
    for index in range(end - 1, max(end - 5, 1), -1):
        interval = history[index].time - history[index - 1].time
        previous = history[index - 1].time - history[index - 2].time
        if abs(interval - previous) < 1e-3 * interval:
            return float(interval)
    return float(stream.event_time.mean_interval) if stream.event_time.mean_interval else math.nan
