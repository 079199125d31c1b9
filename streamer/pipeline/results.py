"""What a pipeline produces, and the interface of whatever consumes it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Final

from engine import get_owners
from engine.jit import Floats, Records
from streamer.pipeline.comparisons import ComparedCases
from streamer.pipeline.events import Event
from streamer.streams.target_model import TargetModel

SCORE_DIGITS: Final = 4


@dataclass
class ResultBatch:
    """It is valid only during `Output.write_results`."""

    outcomes: Records
    """One `engine.OUTCOME` for each case."""
    anomaly_scores: Floats
    """Of each case's target. NaN where a prediction was only issued."""
    issued_ids: list[str]
    """Under `--id`, the id of each outcome that only issued a prediction, in order."""
    events: list[Event]
    compared: ComparedCases | None = None
    """The predictions of challengers, and the slices."""

    @cached_property
    def target_models(self) -> list[TargetModel]:
        """The model of each outcome."""
        return get_owners(self.outcomes)


class Output(ABC):
    """A consumer of result batches."""

    failure: str | None = None
    """A sentence for the user, if results could not be written."""

    @abstractmethod
    def write_results(self, results: ResultBatch) -> None:
        """Consume `results`. It must not raise: a failure is recorded in `failure`."""

    def get_positions(self) -> dict[str, int]:
        """Return, by path, how far each file has been written. A checkpoint stores it."""
        return {}

    def close(self) -> None:  # noqa: B027  (most outputs hold no resource)
        """Release whatever it holds."""
