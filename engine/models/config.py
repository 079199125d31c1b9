"""The options that define a model."""

from dataclasses import dataclass, replace
from typing import Literal, Self

from engine.limits import DEFAULT_FRONT_END_ROWS, FrontEndKind

type Horizon = int | float
"""An int is a number of cases, and a float is a duration in seconds."""


@dataclass(frozen=True, kw_only=True)
class ModelConfig:
    """None selects the default of `model`."""

    model: Literal["auto", "classic"] = "auto"
    classify: bool = False
    horizon: int = 1
    duration: float = 0.0
    """If above 0, the horizon in seconds. `horizon` is then 1."""
    is_head: bool = False
    has_future_inputs: bool = False
    """Some inputs are values at the predicted time, so the horizon does not slow the training."""
    shape: tuple[int, ...] | None = None
    front_end: FrontEndKind | None = None
    front_end_rows: int = DEFAULT_FRONT_END_ROWS
    """The training cases for which the sizes of `front_end` are derived."""
    lr: float | None = None
    momentum: float | None = None
    weight_decay: float | None = None
    shared_scale: bool = False
    seed: int = 0
    judge: bool = False
    """Score an external prediction, with the built-in model as its challenger."""
    control: bool = False
    importance: bool = False
    ensemble: int = 0
    without: tuple[str, ...] = ()
    """Components of `auto` to disable."""
    shuffled: bool = False
    """Train on other cases' targets. Set for the auxiliary model that `control` adds."""

    def get_horizon(self) -> Horizon:
        """Return the horizon in the form that `with_horizon` takes."""
        return self.duration or self.horizon

    def with_horizon(self, horizon: Horizon) -> Self:
        """Return a copy for `horizon`."""
        if isinstance(horizon, float):
            return replace(self, horizon=1, duration=horizon)
        return replace(self, horizon=horizon, duration=0.0)
