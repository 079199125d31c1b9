"""Reading a row's values into a model's state, and monitoring them."""

import math

from engine.evaluation.evaluator import set_prediction
from engine.execution.binding import SOURCE
from engine.features.exogenous import get_field
from engine.jit.arithmetic import clip, fill_array
from engine.jit.decorators import Floats, Record, jit_kernel, jit_leaf
from engine.jit.pointers import view_array
from engine.jit.state_accessor import State
from engine.limits import LARGEST, SMALLEST
from engine.monitoring.input_drift import has_drifted, update_input_drift


@jit_kernel
def read_value(row: Floats, column: int) -> float:
    """Return `row[column]` within the engine's numeric range, or NaN if `column` is -1."""
    if column < 0 or math.isnan(row[column]):
        return math.nan
    return 0.0 if abs(row[column]) < SMALLEST else clip(row[column], LARGEST)


@jit_leaf
def read_candidate(binding: Record, row: Floats, candidate_index: int) -> float:
    """Return the value in `row` of the input `candidate_index` of `binding`, or NaN."""
    if candidate_index >= binding.input_count:
        return math.nan
    source = view_array(binding.sources_address, binding.input_count, SOURCE)[candidate_index]
    value = read_value(row, source.column)
    return value if source.code < 0 or math.isnan(value) else 1.0 * (value == source.code)


@jit_kernel
def read_inputs(state: State, binding: Record, row: Floats) -> int:
    """Read from `row`, through `binding`, the fields of `state` that no other model has read.

    Add each value to its drift detector, and return a bit for the slot of each such field.
    """
    entries, input_map, new_mask = state.entries, state.input_map, 0
    row_number = state.table_header.row_number
    sources = view_array(binding.sources_address, binding.input_count, SOURCE)
    for index in range(len(state.slots)):
        entry = entries[input_map.entry_indices[index]]
        if entry.row_number == row_number:
            continue
        field, candidate_index = entry.field, input_map.candidate_indices[index]
        entry.row_number, entry.was_drifted = row_number, has_drifted(field.drift)
        new_mask |= 1 << index
        field.value = read_candidate(binding, row, candidate_index)
        if not math.isnan(field.value):
            field.is_category |= sources[candidate_index].code >= 0
            update_input_drift(field.drift, field.value)
    return new_mask


@jit_kernel
def get_drift_mask(state: State) -> int:
    """Return a bit for each slot of `state` whose input has drifted recently."""
    mask = 0
    for index in range(len(state.slots)):
        if has_drifted(get_field(state, index).drift):
            mask |= 1 << index
    return mask


@jit_kernel
def get_previous_drift_mask(state: State) -> int:
    """Return the `get_drift_mask` of `state` as it was before the current row was read."""
    entries, mask = state.entries, 0
    for index in range(len(state.slots)):
        if entries[state.input_map.entry_indices[index]].was_drifted:
            mask |= 1 << index
    return mask


@jit_kernel
def read_prediction(state: State, index: int, binding: Record, row: Floats) -> None:
    """Make the external prediction in `row`, located by `binding`, forecast `index` of `state`."""
    forecast, probabilities = state.pending_forecasts[index], state.pending_probabilities[index]
    prediction = read_value(row, binding.prediction)
    set_prediction(state.evaluator, forecast, prediction)
    forecast.probability = math.nan
    fill_array(probabilities, 0.0)
    has_probabilities = False
    for label in range(binding.class_count):
        probability = read_value(row, binding.probabilities[label])
        if not math.isnan(probability):
            probabilities[label], has_probabilities = probability, True
            if label == prediction:
                forecast.probability = probability
    if not has_probabilities:
        probabilities[0] = math.nan
