"""One model: the owner of its memory."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Self
from weakref import WeakValueDictionary

import numpy as np

from engine.execution.input_map import InputMap
from engine.jit.pointers import get_address
from engine.limits import MAX_CANDIDATES, MAX_HORIZON_COUNT, MAX_INPUTS
from engine.models.config import Horizon, ModelConfig
from engine.state.allocation import copy_into_larger, reset_slot
from engine.state.auxiliary_configs import build_auxiliary_configs, build_head_config
from engine.state.field_table import FieldTable
from engine.state.memory_layout import Block, MemoryLayout, Size, get_memory_layout
from engine.state.reconfiguration import copy_evaluation, copy_with_diagnostics
from engine.state.schema import ARRAY_SPECS, EXTERNAL_SPECS, Arrays
from engine.state.serialization import ModelContents, decode_model, encode_model
from engine.state.validation import check_range


class Model:
    """The model and evaluator of one target and horizon. Rows reach it through a `RowBatch`.

    The model of a target's first horizon is its trunk, and owns the `heads` of the further ones.
    """

    __slots__ = (
        "__weakref__",
        "_array_table",
        "_block",
        "_free_forecast_indices",
        "_layout",
        "address",
        "auxiliary_models",
        "config",
        "heads",
        "input_map",
        "owner",
    )

    def __init__(
        self, config: ModelConfig, size: Size | None = None, field_table: FieldTable | None = None
    ) -> None:
        """Create an untrained model of `config`. `size` defaults to the smallest, and grows.

        Models may share a `field_table` if they read the same rows, and agree on `config.model`.
        """
        input_map = InputMap(field_table or FieldTable())
        size = size or (0, 1, max(config.horizon, 1))
        self._initialize(get_memory_layout(config, size), None, [], input_map)
        self.auxiliary_models += map(self._create_auxiliary, build_auxiliary_configs(config))

    def _create_auxiliary(self, config: ModelConfig) -> Model:
        layout = get_memory_layout(config, (min(self.size[0], MAX_INPUTS), *self.size[1:]))
        model = Model.__new__(Model)
        model._initialize(layout, None, [], self.input_map)
        return model

    def _initialize(
        self,
        layout: MemoryLayout,
        block: Block | None,
        free_indices: list[int],
        input_map: InputMap,
    ) -> None:
        self.config, self.input_map = layout.config, input_map
        self.auxiliary_models: list[Model] = []
        self.heads: list[Model] = []
        self.owner: Any = None
        self._free_forecast_indices = free_indices
        self._array_table = np.zeros(2 + 3 * (len(ARRAY_SPECS) + len(EXTERNAL_SPECS)), np.int64)
        self.address = self._array_table[-1] = get_address(self._array_table)
        _MODELS_BY_ADDRESS[self.address] = self
        self._attach_block(layout, layout.allocate_block() if block is None else block)

    def _attach_block(self, layout: MemoryLayout, block: Block) -> None:
        self._layout, self._block = layout, block
        self._array_table[0] = block_address = get_address(block)
        self._array_table[1 : 1 + len(layout.array_table)] = layout.array_table
        table_offset = self.input_map.field_table.address - block_address
        external_offsets = self.input_map.address - block_address, table_offset, table_offset
        self._array_table[1 + len(layout.array_table) : -1 : 3] = external_offsets

    @property
    def arrays(self) -> Arrays:
        """Views of the state, valid until the model grows."""
        return self._layout.get_arrays(self._block)

    @property
    def size(self) -> Size:
        """The numbers of candidate inputs, of outputs and of pending forecasts."""
        return self._layout.size

    @property
    def case_count(self) -> int:
        """The number of cases whose actual value has arrived."""
        return int(self._layout.get_array(self._block, "evaluator")["case_count"][0])

    @property
    def inputs(self) -> list[str]:
        """The name of the input in each slot. A change replaces the list."""
        return self.input_map.names

    def set_further_horizons(self, horizons: Iterable[Horizon]) -> None:
        """Have one head for each of `horizons`, and keep those that exist. Bind it again after."""
        existing = {head.config: head for head in self.heads}
        self.heads = []
        for config in (build_head_config(self.config, horizon) for horizon in horizons):
            if (head := existing.get(config)) is None:
                head = Model(config, field_table=self.input_map.field_table)
                if self.case_count:
                    head.arrays["evaluator"]["case_count"] = self.case_count
                    head.arrays["core"]["clock"] = self.arrays["core"]["clock"]
            self._add_head(head)

    def set_diagnostics(self, control: bool, importance: bool, ensemble: int) -> None:
        """Change `control`, `importance` and `ensemble`, and no prediction. Bind it again after."""
        old_config, old_arrays = self.config, self.arrays
        self.config = replace(old_config, control=control, importance=importance, ensemble=ensemble)
        layout = get_memory_layout(self.config, self.size)
        self._attach_block(layout, layout.allocate_block())
        copy_with_diagnostics(old_arrays, old_config, self.arrays, self.config)
        existing, self.auxiliary_models = {m.config: m for m in self.auxiliary_models}, []
        for config in build_auxiliary_configs(self.config):
            if (model := existing.get(config)) is None:
                model = self._create_auxiliary(config)
                copy_evaluation(old_arrays, model.arrays)
            self.auxiliary_models.append(model)

    def continue_evaluation(self, previous: Model) -> None:
        """Take over from `previous` the scores and pending forecasts of an external prediction.

        The two must agree on the task and the horizon.
        """
        self._free_forecast_indices = previous._free_forecast_indices
        self._free_forecast_indices += range(previous.size[2], self.size[2])
        for model in (self, *self.auxiliary_models):
            model.grow(0, *previous.size[1:])
            copy_evaluation(previous.arrays, model.arrays)

    def _add_head(self, head: Model) -> None:
        head._array_table[-1] = self.address
        self.heads.append(head)

    def move_to_table(self, field_table: FieldTable) -> None:
        """Read `field_table` from now on, and add to it the inputs' fields that it lacks."""
        source, self.input_map.field_table = self.input_map.field_table, field_table
        self.input_map.assign_slots(self.inputs, source)
        for model in (self, *self.auxiliary_models):
            model._attach_block(model._layout, model._block)
        for head in self.heads:
            head.move_to_table(field_table)

    def swap_input(self, candidate_index: int, slot: int, spare_slot: int) -> None:
        """Give `slot` to `candidate_index`, and its former input `spare_slot` unless that is -1."""
        names = list(self.inputs)
        if spare_slot >= 0:
            names[spare_slot] = names[slot]
        names[slot] = list(self.input_map.candidates)[candidate_index]
        self.input_map.assign_slots(names)
        for model in (self, *self.auxiliary_models):
            for index in {slot, spare_slot} - {-1}:
                reset_slot(model.arrays, model.config, index)

    def grow(self, input_count: int = 0, output_count: int = 0, forecast_count: int = 0) -> None:
        """Enlarge the state to at least `input_count`, `output_count` and `forecast_count`."""
        old_layout, old_block = self._layout, self._block
        inputs, outputs, forecasts = old_layout.size
        size = max(inputs, input_count), max(outputs, output_count), max(forecasts, forecast_count)
        layout = get_memory_layout(self.config, size)
        self._attach_block(layout, layout.allocate_block())
        if not np.array_equal(old_block.view(np.int64), old_layout.blank.view(np.int64)):
            copy_into_larger(old_layout.get_arrays(old_block), self.arrays)

    def copy_state_from(self, original: Model) -> None:
        """Overwrite the state with that of `original`, which must have the same config.

        That includes the field table, so no other model may share it.
        """
        self.input_map.copy_from(original.input_map)
        if self._layout.size != original._layout.size:
            self._attach_block(original._layout, original._layout.allocate_block())
        self._block[:] = original._block

    def reserve_forecast_index(self) -> int:
        """Return an unused index under which a forecast can wait for its actual value."""
        if not self._free_forecast_indices:
            count = self.size[2]
            for model in (self, *self.auxiliary_models):
                model.grow(forecast_count=2 * count)
            self._free_forecast_indices = list(range(2 * count - 1, count - 1, -1))
        return self._free_forecast_indices.pop()

    def release_forecast_index(self, forecast_index: int) -> None:
        """Make `forecast_index`, a result of `reserve_forecast_index`, available again."""
        self._free_forecast_indices.append(forecast_index)

    def dump(self, include_schema: bool = True, include_fields: bool = True) -> bytes:
        """Serialize the model.

        If `include_schema` is False, only the schema's hash is stored. Store `get_state_schema()`
        separately, and pass it to `register_state_schema` before `load`. If `include_fields` is
        False, store the field table separately with `encode_field_table`.
        """
        contents = ModelContents(
            self._layout,
            self._block,
            self.inputs,
            self._free_forecast_indices,
            [model.dump(False, False) for model in self.auxiliary_models],
            list(self.input_map.candidates),
            self.input_map.field_table if include_fields else None,
            [head.dump(False, False) for head in self.heads],
        )
        return encode_model(contents, include_schema)

    @classmethod
    def load(cls, data: bytes, field_table: FieldTable | None = None) -> Self:
        """Deserialize `data`, of format 1 or 2. Raise ValueError if it is not a usable model.

        The model reads `field_table`, to which its own fields are added if they are new. One that
        was dumped without its fields needs that table to continue, but not to report its scores.
        """
        contents = decode_model(data)
        size, source = contents.layout.size, contents.field_table
        if contents.layout.config.is_head:
            raise ValueError("the model is a head without its trunk")
        check_range("head count", len(contents.heads), 0, MAX_HORIZON_COUNT - 1)
        check_range("input count", len(contents.candidates), size[0], MAX_CANDIDATES)
        input_map = InputMap(field_table or source or FieldTable())
        input_map.restore_names(contents.inputs, contents.candidates, source)
        model = cls._from_contents(contents, input_map)
        auxiliary = [decode_model(data) for data in contents.auxiliary_models]
        expected = [(config, size[2]) for config in build_auxiliary_configs(model.config)]
        is_too_large = any(other.layout.size[0] > len(model.inputs) for other in auxiliary)
        if is_too_large or [(a.layout.config, a.layout.size[2]) for a in auxiliary] != expected:
            raise ValueError("the model's auxiliary models do not match its config and size")
        model.auxiliary_models = [cls._from_contents(other, input_map) for other in auxiliary]
        for head in map(decode_model, contents.heads):
            config = head.layout.config
            if config != build_head_config(model.config, config.get_horizon()):
                raise ValueError("the model's heads do not match its config")
            check_range("head's input count", len(head.candidates), head.layout.size[0], MAX_INPUTS)
            head_map = InputMap(input_map.field_table)
            head_map.restore_names(head.inputs, head.candidates, source)
            model._add_head(cls._from_contents(head, head_map))
        return model

    @classmethod
    def _from_contents(cls, contents: ModelContents, input_map: InputMap) -> Self:
        model = cls.__new__(cls)
        model._initialize(
            contents.layout, contents.block, contents.free_forecast_indices, input_map
        )
        return model


_MODELS_BY_ADDRESS: WeakValueDictionary[int, Model] = WeakValueDictionary()


def get_model(address: int) -> Model:
    """Return the live model whose `Model.address` is `address`."""
    return _MODELS_BY_ADDRESS[address]
