"""One target and horizon of one stream, with its model."""

from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Final

import msgspec

from engine import FieldTable, Model, ModelConfig, build_warm_started_model
from engine.limits import DEFAULT_FRONT_END_ROWS
from streamer.config.horizons import NamedHorizon, convert_horizon
from streamer.config.stream import StreamOptions
from streamer.core.timestamps import parse_duration
from streamer.streams.stream import Stream

_COMPATIBLE: Final = ("has_future_inputs", "control", "importance", "ensemble", "judge")
"""A trained model keeps its learning rate and can change its diagnostics. `judge` is reported as
`prediction`."""
_EVALUATION_OPTIONS: Final = frozenset(("target", "task", "horizon", "every", "prediction", "id"))
"""They define which cases a prediction is scored on."""


@dataclass(slots=True, eq=False)
class TargetModel:
    stream: Stream
    target: str
    model: Model
    labels: list[str] | None
    """Class names by code."""
    drift_at: list[int] = field(default_factory=list)
    horizon_index: int = 0

    def __post_init__(self) -> None:
        self.model.owner = self
        self._own_heads()

    def _own_heads(self) -> None:
        for index, head in enumerate(self.model.heads, 1):
            TargetModel(self.stream, self.target, head, self.labels, horizon_index=index)

    @property
    def horizon(self) -> NamedHorizon:
        """Its horizon, as the user wrote it."""
        return self.stream.options.horizons[self.horizon_index]

    @property
    def has_several_horizons(self) -> bool:
        """Whether its target has other horizons too."""
        return isinstance(self.stream.options.horizon, tuple)

    @property
    def siblings(self) -> list[TargetModel]:
        """For the first horizon of a target, the models of all its horizons, in order."""
        return [self, *(head.owner for head in self.model.heads)]

    def update_horizons(self) -> None:
        """Add and drop heads to match the stream's options, whose first horizon must be its own."""
        self.release_heads()
        self.model.set_further_horizons(map(convert_horizon, self.stream.options.horizons[1:]))
        self._own_heads()

    def release_heads(self) -> None:
        """Break the reference cycles between the heads and their owners."""
        for head in self.model.heads:
            head.owner = None

    @property
    def state_reference(self) -> tuple[int, int]:
        """The address of the stream's state and the target's field index, for compiled code."""
        return self.stream.state.address, self.stream.state.field_indices[self.target]


def create_model(
    stream: Stream, target: str, classify: bool, field_table: FieldTable, input_count: int = 0
) -> Model:
    """Return a new model for `target` of `stream` that reads `field_table`.

    It predicts a class if `classify`, and is warm-started if a saved model is given. Otherwise
    it is allocated for `input_count` inputs.
    """
    if stream.saved_model is None:
        return build_model(stream.options, classify, field_table, input_count)
    config = build_model_config(stream.options, classify)
    trained = Model.load(stream.saved_model.models[target])
    return build_warm_started_model(
        trained, replace(config, model=trained.config.model), field_table
    )


def build_model(
    options: StreamOptions,
    classify: bool,
    field_table: FieldTable | None = None,
    input_count: int = 0,
) -> Model:
    """Return an untrained model of every horizon in `options`, which reads `field_table`.

    It predicts a class if `classify`, and is allocated for `input_count` inputs.
    """
    config = build_model_config(options, classify)
    model = Model(config, (input_count, 1, max(config.horizon, 1)), field_table)
    model.set_further_horizons(map(convert_horizon, options.horizons[1:]))
    return model


@lru_cache(maxsize=256)
def build_model_config(options: StreamOptions, classify: bool) -> ModelConfig:
    """Return the engine's configuration for the first horizon of a stream with `options`."""
    return ModelConfig(
        model="classic" if options.model == "classic" else "auto",
        classify=classify,
        has_future_inputs=bool(options.future_inputs) and not classify,
        shape=options.shape,
        front_end=options.front_end,
        front_end_rows=(options.front_end and options.front_end_rows) or DEFAULT_FRONT_END_ROWS,
        lr=options.lr,
        momentum=options.momentum,
        weight_decay=options.weight_decay,
        shared_scale=options.shared_scale,
        seed=options.seed,
        judge=options.prediction is not None,
        control=options.control,
        importance=options.importance,
        ensemble=options.ensemble,
    ).with_horizon(convert_horizon(options.horizons[0]))


def find_incompatible_options(
    old: StreamOptions, new: StreamOptions, target_model: TargetModel
) -> list[str]:
    """Return the options whose change from `old` to `new` invalidates `target_model`."""
    classify, target = target_model.labels is not None, target_model.target
    before, after = (
        msgspec.to_builtins(build_model_config(options, classify))
        | {
            "model": options.model,
            "inputs": None if options.inputs is None else sorted(options.inputs),
            "counter": sorted({target, *target_model.model.inputs}.intersection(options.counter)),
            "every": options.every and parse_duration(options.every),
            "prediction": options.prediction,
            "id": options.id,
        }
        for options in (old, new)
    )
    for values in (before, after):
        values["horizon"] = values["horizon"], values.pop("duration")
    changed = [name for name in before if before[name] != after[name] and name not in _COMPATIBLE]
    if new.target and target not in new.target:
        changed.append("target")
    if new.task != old.task and (new.task == "classification") != classify:
        changed.append("task")
    return changed


def keeps_evaluation(old: StreamOptions, new: StreamOptions, changed: list[str]) -> bool:
    """Return whether the `changed` options, from `old` to `new`, affect only the built-in model.

    If so, the scores and the pending predictions of the user's own model remain valid.
    """
    if new.prediction is None or not _EVALUATION_OPTIONS.isdisjoint(changed):
        return False
    return (new.target[0] in old.counter) == (new.target[0] in new.counter)
