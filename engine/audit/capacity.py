"""Candidate network shapes and training budgets, derived from the data size before training."""

import math
from itertools import pairwise
from typing import Final

type Shape = tuple[int, ...]
"""The widths of all layers, from the inputs to the outputs."""

MIN_EPOCHS: Final = 3
REFERENCE_WEIGHT_COUNT: Final = 1000


def count_weights(shape: Shape) -> int:
    """Return the number of weights, biases included, in a network of `shape`.

    >>> count_weights((6, 3, 1))
    25
    """
    return sum((fan_in + 1) * width for fan_in, width in pairwise(shape))


def compute_weight_budget(
    input_count: int, output_count: int, row_count: int, weights_per_row: float
) -> int:
    """Return the maximum weight count for `row_count` training rows at `weights_per_row`.

    The result is at least `2 * input_count + output_count`.
    """
    return max(2 * input_count + output_count, int(row_count * weights_per_row))


def compute_iteration_budget(row_count: int) -> int:
    """Return the default maximum number of epochs for `row_count` training rows."""
    return max(400, min(6000, 150_000 // row_count))


def compute_case_budget(max_cases: int, shapes: list[Shape]) -> int:
    """Return the training cases per network: `max_cases`, reduced if `shapes` are large."""
    weights = sum(map(count_weights, shapes)) / len(shapes)
    return int(max_cases * max(0.25, min(1, REFERENCE_WEIGHT_COUNT / weights)))


def generate_candidate_shapes(input_count: int, output_count: int, budget: int) -> list[Shape]:
    """Return the shapes with at most `budget` weights, smallest first.

    Each has `input_count` inputs and `output_count` outputs. The linear shape is always included.

    >>> [count_weights(shape) for shape in generate_candidate_shapes(6, 1, budget=99)]
    [7, 25, 32, 37, 49, 57, 75, 86, 91, 97]
    """
    base = max(2, round(math.sqrt(input_count * output_count)) + 1)
    half, total = max(1, input_count // 2), input_count + output_count
    family: list[Shape] = [(width,) for width in (base, half, input_count, total, 2 * input_count)]
    for width in (base, input_count, total):
        family += [(width, width), (width, max(1, 2 * width // 3))]
    family.append((total, input_count, half))
    shapes = dict.fromkeys((input_count, *hidden, output_count) for hidden in family)
    within_budget = [shape for shape in shapes if count_weights(shape) <= budget]
    return [(input_count, output_count), *sorted(within_budget, key=count_weights)]
