"""Where the values of challengers and slices lie in the rows that one binding reads."""

import math
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, Final, NamedTuple

import numpy as np

from engine import ColumnBinding
from engine.comparison import COLUMN_MAP
from engine.jit import get_address
from streamer.challengers.protocol import Features, Label, Reply
from streamer.config.horizons import NamedHorizon
from streamer.core.records import Names
from streamer.core.values import MAX_MAGNITUDE, get_class_label, parse_value
from streamer.streams.comparison.scoreboard import Scoreboard
from streamer.streams.schema import Field, list_prediction_columns
from streamer.streams.slice_values import SLICE_PREFIX
from streamer.streams.target_model import TargetModel

UNKNOWN_CLASS: Final = -1.0
"""The code of a predicted class that the target has never had. It is always wrong."""


class _Feature(NamedTuple):
    name: str
    classes: Sequence[Label] = ()
    is_one_hot: bool = False
    only_horizon: NamedHorizon | None = None
    """Set for a future input, which has a column for each horizon."""


class ColumnMap:
    """It lasts only as long as the stream's schema is unchanged."""

    def __init__(self, binding: ColumnBinding, columns: Names, boards: list[Scoreboard]) -> None:
        """`binding` reads rows of `columns` for a target, which has one of `boards` a horizon."""
        self._binding = binding  # Its address identifies this map, so it must not be reused.
        self.boards, target_model = boards, boards[0].target_model
        schema, options = target_model.stream.schema, target_model.stream.options
        self.labels = tuple(target_model.labels or ())
        self._classes = _list_classes(schema.fields[target_model.target])
        self.names = [SLICE_PREFIX + name for name in options.slice]
        """Of the values that are scored, in the order of `engine.comparison.score_cases`."""
        self.prediction_names = {
            name: list_prediction_columns(name, self.labels) for name in options.challenger_names
        }
        """By challenger, its part of `names`."""
        self.names += chain.from_iterable(self.prediction_names.values())
        self.needs_python = bool(options.challenger or options.id)
        indices = {name: index for index, name in enumerate(columns)}
        # A field may have the name of a Python challenger's column.
        read_count = len(self.names) - len(options.challenger) * (1 + len(self.labels))
        sources = [indices.get(name, -1) for name in self.names[:read_count]]
        sources += [-1] * (len(self.names) - read_count)

        self._features = list(_list_features(target_model, columns)) if options.challenger else []
        sources += [indices[feature.name] for feature in self._features]
        self.width = len(sources)
        self._arrays = np.array([b.address for b in boards], np.int64), np.array(sources, np.int64)
        boards_address, columns_address = map(get_address, self._arrays)
        record = boards_address, len(self.labels), columns_address, self.width
        self._record = np.array([record], COLUMN_MAP)
        self.address = get_address(self._record)

    def build_features(self, values: Sequence[float], horizon: NamedHorizon) -> Features:
        """Return the `x` of a Python challenger at `horizon`, from a case's gathered `values`."""
        features: Features = {}
        readings = zip(self._features, values[len(self.names) :], strict=False)
        for (name, classes, is_one_hot, only_horizon), value in readings:
            if math.isnan(value) or only_horizon not in (None, horizon):
                continue
            if not classes:
                features[name] = value
            elif is_one_hot:  # A model of numeric inputs must not be handed a text.
                features[f"{name}={self.labels[int(value)]}"] = 1.0
            else:
                features[name] = classes[int(value)]
        return features

    def decode_target(self, actual: float) -> Label:
        """Return the `y` of a Python challenger, for the number or class code `actual`."""
        return self._classes[int(actual)] if self._classes else actual

    def encode_prediction(self, reply: Reply) -> list[float]:
        """Return the values of the prediction in `reply`, or none if the model abstained.

        Raises ValueError if it does not suit the target.
        """
        prediction, pairs = reply.prediction, reply.probabilities
        if not self.labels:
            if prediction is None:
                return []
            if isinstance(prediction, str | bool) or not abs(prediction) < MAX_MAGNITUDE:
                raise ValueError(f"it predicted {prediction!r} for a numeric target")
            return [float(prediction)]
        # 0.0 and 1.0 count too: a saturated sigmoid's worst errors must reach the log loss.
        may_be_probability = {"0", "1"} >= {*self.labels} and not (pairs and prediction in (0, 1))
        if may_be_probability and type(prediction) is float and 0 <= prediction <= 1:
            pairs = [(0, 1 - prediction), (1, prediction)]
            prediction = None
        if prediction is None:
            if not pairs:
                return []
            prediction = max(pairs, key=lambda pair: pair[1])[0]
        by_code = {self._find_code(label): probability for label, probability in pairs or ()}
        codes = range(len(self.labels) if pairs else 0)
        return [self._find_code(prediction), *(by_code.get(code, 0.0) for code in codes)]

    def _find_code(self, value: Label) -> float:
        label = value if value in self.labels else get_class_label(parse_value(value))
        return float(self.labels.index(label)) if label in self.labels else UNKNOWN_CLASS


def _list_features(target_model: TargetModel, columns: Names) -> Iterator[_Feature]:
    """Yield those of `columns` that the built-in model of `target_model` may read too."""
    schema = target_model.stream.schema
    is_ahead = target_model.horizon != 0 and not schema.options.id
    for name in columns:
        is_target, field = name == target_model.target, schema.fields.get(name)
        if name in schema.joined_inputs:
            yield _Feature(name, only_horizon=schema.joined_inputs[name])
        elif field and (is_ahead if is_target else schema.is_input(name)):
            yield _Feature(name, _list_classes(field), is_target and field.kind != "switch")


def _list_classes(field: Field) -> list[Any]:
    """Return the classes of `field` by code, with the types that a Python model expects."""
    if field.kind == "words":
        return list(field.labels)
    readings = map(parse_value, field.labels)
    if field.kind == "switch":
        return [bool(r) if r in (0, 1) else r for r in readings]
    return [
        int(r) if type(r) is float and r.is_integer() and abs(r) < 2**53 else r for r in readings
    ]
