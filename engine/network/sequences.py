"""What the stages of a front end share: a layer whose weights apply at each step of a sequence.

A stage is a `LAYER` record. Its signals hold one row of inputs and one of units for each step.
"""

from typing import Final

from engine.jit.decorators import Floats, Record, jit_inline

WINDOW_LENGTH: Final = 32
"""The cases that a front end reads, oldest first."""


@jit_inline
def get_step_inputs(buffer: Floats, stage: Record, step: int) -> Floats:
    """Return the bias and the padded inputs of `stage` at `step` in `buffer`."""
    start = stage.first_input + step * stage.stride
    return buffer[start : start + stage.stride]


@jit_inline
def get_step_units(buffer: Floats, stage: Record, step: int) -> Floats:
    """Return the units of `stage` at `step` in `buffer`."""
    start = stage.first_node + step * stage.width
    return buffer[start : start + stage.width]
