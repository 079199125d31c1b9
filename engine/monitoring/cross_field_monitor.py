"""Detection of slow faults: a field whose offset or gain departs from what the others predict.

The reference is refitted only at long intervals, and not while a departure builds up, so a ramp
cannot drag it along.
"""

import math
from typing import Final

from engine.jit.arithmetic import clip
from engine.jit.decorators import Floats, Record, define_record, jit_kernel
from engine.monitoring.cross_field_model import (
    CROSS_FIELD_MODEL,
    MAX_FIELD_COUNT,
    compute_residual,
    compute_standard_score,
    fit_reference,
    learn_sample,
    standardize_sample,
)
from engine.monitoring.faults import (
    DRIFT,
    FAULT,
    MAX_MAGNITUDE,
    VALUE_GIVEN_OTHER_FIELDS,
    describe_fault,
    end_condition,
    mark_onset,
)

SAMPLING_INTERVAL: Final = 5
"""One record in this many is used. The lengths below count those samples."""
SMOOTHING_LENGTH: Final = 48
FIRST_FIT_LENGTH: Final = 100
MAX_FIT_INTERVAL: Final = 1000
MAX_FIT_DELAY: Final = 600
NEW_NORMAL_LENGTH: Final = 1600
MAX_RESIDUAL: Final = 4.0
MAX_UNEXPLAINED_VARIANCE: Final = 0.6
"""A field is tested if the last reference predicted it this well on unseen samples."""
OFFSET: Final = 0
GAIN: Final = 1
MIN_THRESHOLDS: Final = (1.0, 0.5)
"""For the offset, in standard deviations of the field, and for the relative change of gain."""
RESIDUAL_FACTORS: Final = (3.0, 1.5)
"""The thresholds are also at least these multiples of the residual's standard deviation."""
EXTREME_FACTOR: Final = 2.0
EXTREME_DECAY: Final = 0.9
"""Applied at each fit to the largest departure seen without a fault."""
SUSPECT_SCORE: Final = 0.5
"""At this score a refit is postponed, by up to MAX_FIT_DELAY samples."""
ONSET_SMOOTHING_LENGTH: Final = 200
MIN_CANDIDATE_SCORE: Final = 0.25
TIE_WEIGHT: Final = 0.4
RECOVERY_FRACTION: Final = 0.35
RECOVERY_GROWTH: Final = 1.2

RESIDUAL_TEST: Final = define_record(
    departures=("f8", 2),  # moving averages, by OFFSET and GAIN
    recent_extremes=("f8", 2),  # since the last fit
    extremes=("f8", 2),
    fault=FAULT,
    fault_length="i8",
    fault_departure="f8",
    mean_score="f8",
    onset_score="f8",  # `mean_score` before the departure began
    mean_power="f8",  # of the prediction
    square_sum="f8",
    square_count="f8",
    residual_deviation="f8",  # between the last two fits
    is_tested="?",
)
CROSS_FIELD_MONITOR: Final = define_record(
    model=CROSS_FIELD_MODEL,
    tests=(RESIDUAL_TEST, MAX_FIELD_COUNT),
    usable_values=("f8", MAX_FIELD_COUNT),
    field_index="i8",  # the field of the latest event
    count="i8",
    fit_sample_count="i8",
    event_sample_count="i8",
    score="f8",
)


@jit_kernel
def update_cross_field_monitor(monitor: Record, values: Floats, time: float) -> int:
    """Take one record's `values` at `time`. Return DRIFT, its recovery flag, or 0.

    An event is that of `monitor.field_index`, and `monitor.tests[field_index].fault` describes it.
    `values` has NaN for a field without a usable reading. A field must keep its index, and fields
    after the first MAX_FIELD_COUNT are ignored.
    """
    monitor.count += 1
    if monitor.count % SAMPLING_INTERVAL or len(values) < 2:
        return 0
    values, model, tests = values[:MAX_FIELD_COUNT], monitor.model, monitor.tests
    # A faulty field is imputed like an absent one, so the other fields stay monitored.
    usable_values = monitor.usable_values[: len(values)]
    for field in range(len(values)):
        usable_values[field] = math.nan if tests[field].fault.is_active else values[field]
    standardize_sample(model, usable_values)
    monitor.score = 0.0
    for field in range(len(values)):
        test = tests[field]
        if model.scales[field] > 0.0 and abs(values[field]) < MAX_MAGNITUDE:
            prediction = model.scores[field] - compute_residual(model, field, len(values))
            score = compute_standard_score(model, field, values[field])
            _update_test(test, score, score - prediction)
            if not test.fault.is_active:
                monitor.score = max(monitor.score, _compute_test_score(test))
        if not test.fault.is_active and _compute_test_score(test) < SUSPECT_SCORE / 2.0:
            mark_onset(test.fault, monitor.count - 1, time)
            test.onset_score += (test.mean_score - test.onset_score) / ONSET_SMOOTHING_LENGTH

    if monitor.score >= 1.0:
        _start_condition(monitor, usable_values)
        return DRIFT
    learn_sample(model, usable_values)
    interval = min(max(monitor.fit_sample_count, FIRST_FIT_LENGTH), MAX_FIT_INTERVAL)
    delay = MAX_FIT_DELAY if monitor.score >= SUSPECT_SCORE else 0
    # The departures start again from 0 at an event, and another may be building up.
    is_settled = model.sample_count >= monitor.event_sample_count + 2 * SMOOTHING_LENGTH
    if is_settled and model.sample_count >= monitor.fit_sample_count + interval + delay:
        _refit(monitor)
    for field in range(len(values)):
        if tests[field].fault.is_active:
            flags = _update_condition(monitor, field)
            if flags:
                return flags
    return 0


@jit_kernel
def _update_test(test: Record, score: float, residual: float) -> None:
    residual, weight = clip(residual, MAX_RESIDUAL), 1.0 / SMOOTHING_LENGTH
    test.mean_score += weight * (score - test.mean_score)
    test.departures[OFFSET] += weight * (residual - test.departures[OFFSET])
    # The slope of the residual on the prediction, both less their recent means.
    prediction = score - residual - (test.mean_score - test.departures[OFFSET])
    test.mean_power += weight * (prediction**2 - test.mean_power)
    slope = (residual - test.departures[OFFSET]) * prediction / max(test.mean_power, 0.5)
    test.departures[GAIN] += weight * (clip(slope, MAX_RESIDUAL) - test.departures[GAIN])
    for kind in (OFFSET, GAIN):
        test.recent_extremes[kind] = max(test.recent_extremes[kind], abs(test.departures[kind]))
    test.square_sum += residual**2
    test.square_count += 1.0


@jit_kernel
def _compute_kind_score(test: Record, kind: int) -> float:
    threshold = max(MIN_THRESHOLDS[kind], EXTREME_FACTOR * test.extremes[kind])
    threshold = max(threshold, RESIDUAL_FACTORS[kind] * test.residual_deviation)
    return float(abs(test.departures[kind]) / threshold) if test.is_tested else 0.0


@jit_kernel
def _compute_test_score(test: Record) -> float:
    return max(_compute_kind_score(test, OFFSET), _compute_kind_score(test, GAIN))


@jit_kernel
def _refit(monitor: Record) -> None:
    model = monitor.model
    for field in range(MAX_FIELD_COUNT):
        # Offsets are in standard deviations, which grow as the field shows more of its range.
        variance = model.covariance[field, field]
        ratio = min(model.scales[field] / math.sqrt(variance), 1.0) if variance > 0.0 else 1.0
        monitor.tests[field].extremes[OFFSET] *= ratio
        monitor.tests[field].recent_extremes[OFFSET] *= ratio
        monitor.tests[field].square_sum *= ratio**2
    # The departures from a reference of half as many samples overstate those from this one.
    decay = EXTREME_DECAY * monitor.fit_sample_count / model.sample_count
    fit_reference(model)
    monitor.fit_sample_count = monitor.model.sample_count
    for field in range(MAX_FIELD_COUNT):
        test = monitor.tests[field]
        if test.fault.is_active:
            continue
        test.residual_deviation = math.sqrt(test.square_sum / max(test.square_count, 1.0))
        test.is_tested = test.square_sum < MAX_UNEXPLAINED_VARIANCE * test.square_count
        for kind in (OFFSET, GAIN):
            test.extremes[kind] = max(decay * test.extremes[kind], test.recent_extremes[kind])
        _clear_departures(test)
        test.mean_score = test.onset_score = 0.0


@jit_kernel
def _clear_departures(test: Record) -> None:
    test.square_sum = test.square_count = 0.0
    for kind in (OFFSET, GAIN):
        test.departures[kind] = test.recent_extremes[kind] = 0.0


@jit_kernel
def _start_condition(monitor: Record, values: Floats) -> None:
    field, model = _find_faulty_field(monitor, values), monitor.model
    test = monitor.tests[field]
    observed_score, expected_score = test.mean_score, test.mean_score - test.departures[OFFSET]
    if _compute_kind_score(test, GAIN) > _compute_kind_score(test, OFFSET):
        # A change of gain need not move the mean, so describe a reading of one standard deviation.
        expected_score += 1.0
        observed_score += 1.0 + test.departures[GAIN]
    expected = model.centers[field] + model.scales[field] * expected_score
    observed = model.centers[field] + model.scales[field] * observed_score
    describe_fault(test.fault, VALUE_GIVEN_OTHER_FIELDS, expected, observed)
    test.fault.is_active, test.fault_length = True, 0
    test.fault_departure = abs(test.departures[OFFSET]) + abs(test.departures[GAIN])
    monitor.field_index, monitor.event_sample_count = field, model.sample_count
    for other in range(len(values)):
        if not monitor.tests[other].fault.is_active:
            _clear_departures(monitor.tests[other])


@jit_kernel
def _find_faulty_field(monitor: Record, values: Floats) -> int:
    """Return the index of the one field whose fault best explains all residuals.

    A fault in one field moves the residuals of its correlates too, but its own by the most residual
    standard deviations. Near a tie, as between two fields alone, choose the one that itself moved.
    """
    tests, precision = monitor.tests, monitor.model.precision
    offset_score = gain_score = 0.0
    for field in range(len(values)):
        if not abs(values[field]) < MAX_MAGNITUDE:
            continue
        offset_score = max(offset_score, _compute_kind_score(tests[field], OFFSET))
        gain_score = max(gain_score, _compute_kind_score(tests[field], GAIN))
    kind = OFFSET if offset_score >= gain_score else GAIN
    top_field, top_evidence = 0, 0.0
    for field in range(len(values)):
        test = tests[field]
        if (
            not abs(values[field]) < MAX_MAGNITUDE
            or _compute_kind_score(test, kind) < MIN_CANDIDATE_SCORE
        ):
            continue
        evidence = abs(test.departures[kind]) * math.sqrt(precision[field, field])
        if kind == OFFSET:
            own_shift = math.copysign(1.0, test.departures[OFFSET]) * (
                test.mean_score - test.onset_score
            )
            agreement = clip(own_shift / max(abs(test.departures[OFFSET]), 1e-9), 1.0)
        else:
            # The predictions of the sound fields fade with the faulty one; its own do not.
            agreement = -clip(abs(math.log(max(test.mean_power, 1e-9))), 1.0)
        evidence *= 1.0 + TIE_WEIGHT * agreement
        if evidence > top_evidence:
            top_field, top_evidence = field, evidence
    return top_field


@jit_kernel
def _update_condition(monitor: Record, field: int) -> int:
    test = monitor.tests[field]
    test.fault_length += 1
    # The field must stay in the reference while it is imputed, or it could never recover.
    monitor.model.absent_fractions[field] = 0.0
    departure = abs(test.departures[OFFSET]) + abs(test.departures[GAIN])
    is_new_normal = test.fault_length >= NEW_NORMAL_LENGTH
    if departure >= RECOVERY_FRACTION * test.fault_departure and not is_new_normal:
        return 0
    _clear_departures(test)
    for kind in (OFFSET, GAIN):
        # A departure that recurs is learned within a few repeats.
        extreme = max(test.extremes[kind], MIN_THRESHOLDS[kind] / EXTREME_FACTOR)
        test.extremes[kind] = RECOVERY_GROWTH * extreme
    if is_new_normal:
        restart_cross_field_monitor(monitor)
    monitor.field_index = field
    return end_condition(test.fault, DRIFT, is_new_normal)


@jit_kernel
def restart_cross_field_monitor(monitor: Record) -> None:
    """Drop the reference of `monitor` and learn a new one. Active conditions then end."""
    monitor.model.sample_count = monitor.fit_sample_count = monitor.event_sample_count = 0
    for field in range(MAX_FIELD_COUNT):
        monitor.model.scales[field] = monitor.model.present_counts[field] = 0.0
        test = monitor.tests[field]
        test.is_tested = False
        _clear_departures(test)
        # Each of them ends at one of the next samples, and restarts the monitor once more.
        test.fault_length = NEW_NORMAL_LENGTH
