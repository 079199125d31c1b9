"""The state shared with auxiliary models: the negative control and the ensemble's members."""

from typing import Final

from engine.diagnostics.control import TARGET_RESERVOIR
from engine.diagnostics.ensemble import SPREAD
from engine.jit.decorators import define_record
from engine.limits import MAX_MEMBERS

SEED_STEP: Final = 7919
"""The difference between the seeds of consecutive members."""

AUXILIARY_STATE = define_record(
    # For the current case: the control's prediction if there is one, then the members'.
    predictions=("f8", MAX_MEMBERS + 1),
    spread=SPREAD,
    reservoir=TARGET_RESERVOIR,
)
"""Exists only in a model that has auxiliary models, and in a control."""
