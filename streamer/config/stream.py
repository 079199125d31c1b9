"""How the messages of a topic become cases, and which model learns them."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta
from msgspec.structs import force_setattr

from engine.limits import (
    MAX_FRONT_END_ROWS,
    MAX_HIDDEN_LAYERS,
    MAX_MEMBERS,
    MAX_WIDTH,
    FrontEndKind,
)
from streamer.config.horizons import NamedHorizon, parse_horizons
from streamer.core.timestamps import find_zone, parse_duration
from streamer.core.topics import check_filter

BUILT_IN_MODELS = ("auto", "classic")
"""Any other `model` is the path of one saved by `audit`."""

MAX_CHALLENGERS = 32
MAX_SLICE_FIELDS = 8

LayerWidth = Annotated[int, Meta(ge=1, le=MAX_WIDTH)]


class StreamOptions(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """An option that is None is inferred from the data, or has the model's default."""

    format: Literal["auto", "msgpack", "csv", "sparkplug"] = "auto"
    columns: tuple[str, ...] = ()
    ignore: bool = False

    target: tuple[str, ...] = ()
    inputs: tuple[str, ...] | None = None
    horizon: int | str | tuple[int | str, ...] | None = None
    """As `parse_horizons` gives it."""
    join: tuple[str, ...] = ()
    join_max_age: str | None = None
    future_inputs: tuple[str, ...] = ()
    time: str | None = None
    timezone: str = "UTC"
    key: str | None = None
    missing: tuple[str, ...] = ()
    counter: tuple[str, ...] = ()
    every: str | None = None
    task: Literal["regression", "classification"] | None = None
    prediction: str | None = None
    """The champion's field: the first that the key `prediction` names."""
    other_predictions: tuple[str, ...] = ()
    """The others that it names, which are challengers."""
    id: str | None = None
    challenger: tuple[str, ...] = ()
    slice: tuple[str, ...] = ()

    model: str = "auto"
    shape: Annotated[tuple[LayerWidth, ...], Meta(max_length=MAX_HIDDEN_LAYERS)] | None = None
    front_end: FrontEndKind | None = None
    front_end_rows: Annotated[int, Meta(ge=1, le=MAX_FRONT_END_ROWS)] | None = None
    lr: Annotated[float, Meta(gt=0, le=1000)] | None = None
    momentum: Annotated[float, Meta(ge=0, lt=1)] | None = None
    weight_decay: Annotated[float, Meta(ge=0, lt=1)] | None = None
    shared_scale: bool = False
    seed: Annotated[int, Meta(ge=0, le=2**32)] = 0

    control: bool = False
    importance: bool = False
    ensemble: Annotated[int, Meta(ge=0, le=MAX_MEMBERS)] = 0

    @property
    def prediction_fields(self) -> tuple[str, ...]:
        """The champion's field, then the challengers' fields."""
        return () if self.prediction is None else (self.prediction, *self.other_predictions)

    @property
    def challenger_names(self) -> tuple[str, ...]:
        """The challengers' fields, then the Python challengers."""
        return self.other_predictions + self.challenger

    @property
    def horizons(self) -> tuple[NamedHorizon, ...]:
        """Each horizon of a target, the first of which is its model's trunk."""
        if self.horizon is None:
            return (int(self.prediction is None),)
        return self.horizon if isinstance(self.horizon, tuple) else (self.horizon,)

    def get_named_fields(self) -> dict[str, tuple[str, ...]]:
        """Return the names of fields that each option gives, by option."""
        lists = {"target": self.target, "inputs": self.inputs or (), "counter": self.counter}
        lists |= {"prediction": self.prediction_fields, "slice": self.slice}
        lists["future-inputs"] = () if self.join else self.future_inputs
        roles = {"time": self.time, "key": self.key, "id": self.id}
        return lists | {option: (name,) if name else () for option, name in roles.items()}

    def get_field_names(self) -> set[str]:
        """Return the names of fields that any option gives."""
        return {name for names in self.get_named_fields().values() for name in names}

    def __post_init__(self) -> None:
        find_zone(self.timezone)
        if self.horizon is not None:
            force_setattr(self, "horizon", parse_horizons(self.horizon))
        if self.prediction is not None and not isinstance(self.horizon, int | None):
            raise ValueError("--prediction needs a --horizon that is one number of cases.")
        if self.every is not None:
            parse_duration(self.every)
        self._check_joins()
        if self.format == "csv" and not self.columns:
            raise ValueError('format = "csv" needs columns, the names of the cells in order.')
        if len(set(self.columns)) < len(self.columns):
            raise ValueError("columns names a cell twice.")
        if self.prediction is not None and len(self.target) != 1:
            raise ValueError("--prediction needs exactly one --target: the field that it predicts.")
        if self.id is not None and self.prediction is None:
            raise ValueError("--id joins a prediction to its target, so it needs --prediction.")
        if self.id is not None and (self.every or self.counter):
            raise ValueError(
                "--id takes cases in any order, so --every and --counter cannot apply."
            )
        named_fields = self.get_named_fields()
        for option in ("time", "key", "prediction", "id"):
            for field in set(named_fields[option]).intersection(self.target):
                raise ValueError(f"{field!r} cannot be both --target and --{option}.")
        self._check_comparisons()

    def _check_comparisons(self) -> None:
        for names in (self.prediction_fields + self.challenger, self.slice):
            for name in {name for name in names if names.count(name) > 1}:
                raise ValueError(f"{name!r} is given twice.")
        if len(self.challenger_names) > MAX_CHALLENGERS:
            raise ValueError(f"There can be at most {MAX_CHALLENGERS} challengers.")
        if len(self.slice) > MAX_SLICE_FIELDS:
            raise ValueError(f"There can be at most {MAX_SLICE_FIELDS} --slice fields.")
        if self.id is not None and self.target[0] in self.slice:
            raise ValueError("Under --id a slice is read with the prediction, so not the target.")
        for name in self.challenger:
            if not all(name.rpartition(":")):
                raise ValueError(
                    f"--challenger takes MODULE:FACTORY, such as models:build, not {name!r}."
                )

    def _check_joins(self) -> None:
        for pattern in self.join:
            check_filter(pattern.partition("[")[0])
        if self.join_max_age is not None:
            parse_duration(self.join_max_age)
        if self.id is not None and (self.join or self.future_inputs):
            raise ValueError(
                "--id takes cases in any order, so --join and --future-inputs cannot apply."
            )
        for field in set(self.future_inputs).intersection((*self.target, self.time, self.key)):
            role = "target" if field in self.target else "time" if field == self.time else "key"
            raise ValueError(f"{field!r} cannot be both --{role} and one of --future-inputs.")
