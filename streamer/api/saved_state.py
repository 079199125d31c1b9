"""The contents of `Forecaster.dump`."""

import math
from typing import Annotated

import msgspec

from engine import Model, collect_metrics
from streamer.config.horizons import convert_horizon

FORMAT = 2

type ForecastValues = tuple[float, float, float, float]


class _Header(msgspec.Struct):
    format: int = 1
    """Format 1 did not store its number."""


class SavedState(msgspec.Struct, forbid_unknown_fields=True):
    format: int
    model: bytes
    labels: list[str | int | float | bool]
    drift_at: list[int]
    ahead: list[ForecastValues]
    mean_interval: float
    interval_count: Annotated[int, msgspec.Meta(ge=0)]
    time: float
    monitors: bytes | None = None
    anomaly_score: float = 0.0
    horizons: list[int | str] | None = None


class _Format1Intervals(msgspec.Struct, forbid_unknown_fields=True):
    mean: float = msgspec.field(name="usual")
    count: Annotated[int, msgspec.Meta(ge=0)] = msgspec.field(name="seen")


class _Format1State(msgspec.Struct, forbid_unknown_fields=True):
    model: bytes
    labels: list[str | int | float | bool]
    drift_at: list[int]
    ahead: list[ForecastValues]
    intervals: _Format1Intervals = msgspec.field(name="rhythm")
    time: float


def decode_state(data: bytes) -> SavedState:
    """Decode `data`, a dump of any format. Raises ValueError."""
    format_number = msgspec.msgpack.decode(data, type=_Header).format
    if format_number == FORMAT:
        return msgspec.msgpack.decode(data, type=SavedState)
    if format_number != 1:
        raise ValueError(f"it has format {format_number}; this release reads 1 to {FORMAT}")
    old = msgspec.msgpack.decode(data, type=_Format1State)
    intervals = old.intervals.mean, old.intervals.count
    return SavedState(FORMAT, old.model, old.labels, old.drift_at, old.ahead, *intervals, old.time)


def validate_state(saved: SavedState, model: Model) -> None:
    """Raise ValueError unless the rest of `saved` suits its `model`."""
    if len(saved.ahead) != (horizon := model.config.horizon):
        raise ValueError(f"it holds {len(saved.ahead)} forecasts for horizon {horizon}")
    actual_horizons = [m.config.get_horizon() for m in (model, *model.heads)]
    if actual_horizons != list(map(convert_horizon, saved.horizons or [horizon])):
        raise ValueError(f"its model does not have the horizons {saved.horizons}")
    if model.config.classify:
        class_count = model.size[1] if collect_metrics([model])[0]["cases"] else 0
        codes = {forecast[0] for forecast in saved.ahead if not math.isnan(forecast[0])}
        if len(saved.labels) < class_count or not codes.issubset(range(len(saved.labels))):
            raise ValueError(f"its {len(saved.labels)} labels do not cover its class codes")
