"""The kinds of event. docs/reference/outputs.md lists each with its `detail`."""

from typing import Final

FAULT_KINDS: Final = (
    *("anomaly", "stuck", "missing", "input_drift", "prediction_drift", "bias", "drift"),
    *("saturation", "slice_error", "slice_bias", "slice_drift"),
)
"""Something is wrong with the data or with a model's errors. A file can have many."""
SETUP_KINDS: Final = ("collapse", "leak", "rollback", "challenger_failure")
"""Something is wrong with the options or the user's code, and the detail says what."""
INFORMATIONAL_KINDS: Final = ("verdict", "verdict_vs_best", "verdict_vs_champion", "recovered")
"""They need no action."""
EVENT_KINDS: Final = (*FAULT_KINDS, *SETUP_KINDS, *INFORMATIONAL_KINDS)
