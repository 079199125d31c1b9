"""What the daemon keeps of one model of a `--challenger`, beside its scores."""

from typing import Final

import msgspec
import structlog

from engine.comparison import SATURATION_THRESHOLD
from engine.limits import SATURATED_LAYER_FRACTION
from streamer.challengers.process import RemoteModel
from streamer.challengers.protocol import LayerReport, Reply

RECOVERY_WINDOWS: Final = 5
"""Consecutive windows below the threshold that end saturation, so that it does not flap."""


class ChallengerStatus(msgspec.Struct, forbid_unknown_fields=True):
    failure_counts: dict[str, int] = {}
    last_failure: str | None = None
    has_learned: bool = False
    """Whether the model would lose anything by starting afresh."""
    afresh_at: int | None = None
    """The case at which it last did."""
    layers: list[LayerReport] = []
    saturated_windows: int = 0
    """The windows that remain until its saturation ends."""
    saturation_since: float | None = None


class PythonChallenger:
    __slots__ = ("model", "name", "status")

    def __init__(
        self, name: str, status: ChallengerStatus | None = None, state: bytes | None = None
    ) -> None:
        """`name` is its `MODULE:FACTORY`. `status` and `state` come from a checkpoint."""
        self.name, self.model = name, RemoteModel(state)
        self.status = status or ChallengerStatus()

    def record_fresh_start(self, case: int) -> None:
        """Note that the model starts untrained at `case`, if it had been trained."""
        if self.status.has_learned:
            self.status.has_learned, self.status.afresh_at = False, case
            self.status.layers = []

    def record_failure(self, reply: Reply) -> bool:
        """Count the failure in `reply`. Return whether it is worth an event.

        Exceptions and invalid results may come at every case, so only their powers of ten are.
        """
        reason, counts = reply.failure or "", self.status.failure_counts
        counts[reason] = counts.get(reason, 0) + 1
        self.status.last_failure = reply.message
        return reason in ("timeout", "crash") or str(counts[reason]).rstrip("0") == "1"

    def record_layers(self, layers: list[LayerReport], time: float | None) -> bool:
        """Keep `layers`, measured at `time`. Return whether saturation began or ended."""
        status, was_saturated = self.status, self.status.saturated_windows > 0
        status.layers = layers
        if max(map(compute_saturation, layers), default=0.0) >= SATURATED_LAYER_FRACTION:
            status.saturated_windows = RECOVERY_WINDOWS
            status.saturation_since = status.saturation_since if was_saturated else time
        else:
            status.saturated_windows = max(status.saturated_windows - 1, 0)
        return was_saturated != (status.saturated_windows > 0)

    def save_state(self) -> bytes | None:
        """Return the model's state, or None if it cannot give one."""
        reply = self.model.save_state()
        if reply.failure:
            reply.message = f"its state cannot be saved: {reply.message}"
            if self.record_failure(reply):
                structlog.get_logger().warning(reply.message, challenger=self.name)
        return self.model.state


def compute_saturation(layer: LayerReport) -> float:
    """Return the fraction of the units of `layer` that are saturated."""
    return sum(slope < SATURATION_THRESHOLD for slope in layer.slopes) / len(layer.slopes)
