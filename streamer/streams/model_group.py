"""The models of one stream, and their bindings to the columns of its rows."""

from collections.abc import Sequence
from typing import Final
from weakref import WeakValueDictionary

import numpy as np
import structlog
from numpy.typing import NDArray

from engine import ColumnBinding, FieldTable
from engine.jit import get_address
from engine.limits import MAX_CANDIDATES
from streamer.core.records import Names
from streamer.streams.column_roles import ColumnRoles, find_column_roles
from streamer.streams.comparison.stream_comparisons import StreamComparisons
from streamer.streams.dispatch import NOT_A_TARGET, UNBOUND
from streamer.streams.monitors import MODEL_CONDITIONS
from streamer.streams.saved_model import FINGERPRINTED_ROWS, compute_fingerprint
from streamer.streams.stream import Stream
from streamer.streams.target_model import TargetModel, create_model

MAX_LAYOUTS: Final = 128

_GROUPS_BY_ADDRESS: WeakValueDictionary[int, ModelGroup] = WeakValueDictionary()


def get_model_group(stream_address: int) -> ModelGroup:
    """Return the live group whose stream has its state at `stream_address`."""
    return _GROUPS_BY_ADDRESS[stream_address]


class ModelGroup:
    def __init__(self, stream: Stream) -> None:
        self.stream = stream
        self.targets: dict[str, TargetModel] = {}
        """By target, the model of its first horizon."""
        has_comparisons = stream.options.challenger_names or stream.options.slice
        self.comparisons = StreamComparisons() if has_comparisons else None
        self.field_table = FieldTable()
        self.fingerprints: list[float] = []
        """Under a saved model, those of the first rows."""
        self.missing_inputs: list[str] | None = None
        """The inputs of a saved model that no row has had a reading of yet."""
        self._bindings: dict[Names, dict[str, ColumnBinding]] = {}
        self._binding_addresses: dict[tuple[int, int], NDArray[np.int64]] = {}
        """By a row layout's hash and width: for each column, what `dispatch_rows` does with it."""
        stream.state.record["inspects_rows"] = stream.saved_model is not None
        _GROUPS_BY_ADDRESS[stream.state.address] = self

    @property
    def is_empty(self) -> bool:
        """Whether nothing would be lost by discarding it, as with a topic of status texts."""
        stream = self.stream
        if self.targets or stream.deferred_records or stream.pending_predictions:
            return False
        has_values = stream.state.record["held_count"] or stream.has_counter_total
        is_joined = (
            "join_outputs" in stream.state.arrays or stream.state.record["only_writes_samples"]
        )
        return not (has_values or is_joined or stream.monitors.monitors)

    @property
    def withheld_reason(self) -> str | None:
        """Why its errors would flatter its models, so that it gets no verdict."""
        stream, saved, record = self.stream, self.stream.saved_model, self.stream.state.record
        if saved and (
            saved.overlaps_period(record["first_row_time"], record["last_row_time"])
            if stream.state.has_own_times
            else saved.matches_fingerprints(self.fingerprints)
        ):
            return (
                f"The model {stream.options.model} was trained on the period that "
                f"{stream.name} covers, so its errors flatter it and it gets no verdict."
            )
        if stream.detected_key is None:
            return None
        return (
            f"Several devices alternate on {stream.name}, so it gets no verdict. "
            f"Tell them apart with --key {stream.detected_key}."
        )

    @property
    def layout_count(self) -> int:
        """The number of row layouts that have bindings."""
        return max(len(self._bindings), len(self._binding_addresses))

    def get_all_models(self) -> list[TargetModel]:
        """Return the model of each target and horizon."""
        if not isinstance(self.stream.options.horizon, tuple):
            return list(self.targets.values())
        return [model for first in self.targets.values() for model in first.siblings]

    def close(self) -> None:
        """Free the models now, by breaking the reference cycles with their owners."""
        for target_model in self.targets.values():
            target_model.release_heads()
            target_model.model.owner = None
        self.targets = {}
        self.clear_bindings()

    def clear_bindings(self) -> None:
        """Discard all bindings. No case that waits for the engine may refer to one."""
        if self.comparisons:
            self.comparisons.clear_bindings()
        self._bindings.clear()
        self._binding_addresses.clear()
        self.stream.state.clear_array("bindings")

    def get_target_model(self, target: str, input_count: int = 0) -> TargetModel:
        """Return the model of `target`. If it has none, create one for `input_count` inputs."""
        if target not in self.targets:
            stream, field = self.stream, self.stream.schema.fields[target]
            model = create_model(stream, target, field.is_class, self.field_table, input_count)
            labels = field.labels if field.is_class else None
            self.targets[target] = TargetModel(stream, target, model, labels)
            state = stream.state.get_field(target)
            state["has_model"], state["first_row"] = True, stream.state.record["row_count"]
            state["missed_count"] = state["is_absent"] = 0
        return self.targets[target]

    def remove_target_model(self, target: str) -> None:
        """Discard the model of `target`.

        The fields that no other model reads go with it. No case may wait for the engine.
        """
        del self.targets[target]
        if self.comparisons:
            self.comparisons.remove_target(target)
        self.field_table = FieldTable()
        for target_model in self.targets.values():
            target_model.model.move_to_table(self.field_table)
        self.stream.monitors.remove_causes({(target, kind) for kind in MODEL_CONDITIONS})
        self.stream.state.get_field(target)["has_model"] = False
        self.clear_bindings()

    def bind_row(self, layout: int, columns: Names, values: Sequence[float]) -> None:
        """Bind a model to each target with a reading in `values`, for the rows of `layout`."""
        addresses = self._binding_addresses.get((layout, len(columns)))
        if addresses is None:
            is_target = find_column_roles(self.stream.schema, columns).is_target
            addresses = np.array(
                [UNBOUND if flag else NOT_A_TARGET for flag in is_target], np.int64
            )
            self._binding_addresses[layout, len(columns)] = addresses
            self.stream.state.add_address("bindings", layout, len(columns), get_address(addresses))
        unbound = enumerate(zip(addresses.tolist(), values, strict=True))
        indices = [i for i, (address, value) in unbound if address == UNBOUND and value == value]
        bindings = self.get_bindings(columns, [columns[index] for index in indices])
        addresses[indices] = [binding.address for binding in bindings]

    def get_bindings(self, columns: Names, targets: Sequence[str]) -> list[ColumnBinding]:
        """Return the binding of each of `targets` to rows of `columns`, creating those needed."""
        bindings = self._bindings.setdefault(columns, {})
        if unbound := [target for target in targets if target not in bindings]:
            roles = find_column_roles(self.stream.schema, columns)
            for target in unbound:
                bindings[target] = self._bind_target(target, len(columns), roles)
                if self.comparisons:
                    self.comparisons.add_binding(bindings[target], columns, self.targets[target])
        return [bindings[target] for target in targets]

    def _bind_target(self, target: str, width: int, roles: ColumnRoles) -> ColumnBinding:
        column = roles.indices[target]
        inputs = [entry for entry in roles.inputs if entry.column != column]
        model = self.get_target_model(target, min(len(inputs), MAX_CANDIDATES)).model
        predicted = roles.prediction, roles.probabilities
        return ColumnBinding(model, width, column, inputs, *predicted, roles.head_inputs)

    def inspect_row(self, columns: Names, values: Sequence[float]) -> None:
        """Compare a row with the data that the saved model was trained on."""
        stream = self.stream
        is_first = self.missing_inputs is None
        expected = stream.options.inputs or () if is_first else self.missing_inputs or ()
        present = {name for name, value in zip(columns, values, strict=True) if value == value}
        self.missing_inputs = [name for name in expected if name not in present]
        if is_first and self.missing_inputs:
            structlog.get_logger().warning(
                "the feed lacks inputs of the saved model",
                stream=stream.name,
                inputs=self.missing_inputs,
            )
        if stream.saved_model and len(self.fingerprints) < FINGERPRINTED_ROWS:
            self.fingerprints.append(
                compute_fingerprint(columns, values, stream.saved_model.fields)
            )
        needs_more = self.missing_inputs or len(self.fingerprints) < FINGERPRINTED_ROWS
        stream.state.record["inspects_rows"] = bool(needs_more)
