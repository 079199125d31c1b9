"""The sizes that a model's state allows."""

from typing import Final, Literal

MAX_INPUTS: Final = 32
"""Slots of one model. A numeric field takes one, and so does each category of a text field."""
MAX_CANDIDATES: Final = 4096
"""The inputs among which one model chooses those that get a slot."""
MAX_CLASSES: Final = 32
MAX_HORIZON: Final = 1000
MAX_HORIZON_COUNT: Final = 168
MAX_SCORED_PER_DURATION: Final = 120
"""The most forecasts of one duration that are scored among those issued within that duration."""
MAX_HIDDEN_LAYERS: Final = 6
MAX_WIDTH: Final = 512
MAX_MEMBERS: Final = 16
FrontEndKind = Literal["conv", "lstm", "hybrid"]
STAGE_NAMES: Final = ("conv", "lstm")
"""The stages that a front end can have, in order."""
DEFAULT_FRONT_END_ROWS: Final = 5000
MAX_FRONT_END_ROWS: Final = 10**9
RECENT_WINDOW: Final = 500
"""The effective length, in cases, of the moving averages that are reported as recent."""
SATURATED_LAYER_FRACTION: Final = 0.7
"""As in the alert rule. A healthy ReLU layer can have half of its units inactive for a while."""
LARGEST: Final = 1e300
"""Larger values are clipped to this, so that the difference of any two is finite."""
SMALLEST: Final = 1e-150
"""Smaller values are flushed to 0, so that no unit made of their differences underflows."""
