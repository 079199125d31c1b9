"""A model's arrays behind one address, which compiled code reads as an object's attributes.

numba has a cost for each array argument, from Python or between compiled functions. So a model is
passed as the address of a table of int64: the address of its block, then for each array its offset
in the block and the lengths of its first and last axes. The last element is the address of the
table of the model's `trunk`, which may be the model itself.
"""

from collections.abc import Mapping
from functools import partial
from typing import Any, Final, NamedTuple

import numba
from numba import types
from numba.extending import intrinsic, lower_getattr_generic, models, register_model

from engine.jit.llvm import INT64
from engine.jit.numba_internals import emit_array, register_attribute_types

type State = Any
"""In compiled code, an object with each of a model's arrays and groups as an attribute."""

_ROW_LENGTH: Final = 3


class ArraySpec(NamedTuple):
    """An array of a state. With `ndim` 0, its attribute is the array's first record."""

    dtype: Any
    ndim: int
    is_indirect: bool = False
    """Its offset leads to its address and length, so its owner may reallocate it."""


def make_state_accessor(specs: Mapping[str, ArraySpec], groups: Mapping[str, Any]) -> Any:
    """Return a compiled function from a table's address to a `State` with the arrays `specs`.

    `groups` maps further attributes to named tuple classes, whose fields are keys of `specs`.
    """
    state_type = _StateType(specs, groups)

    def open_state(_: Any, address: Any) -> Any:
        return state_type(types.int64), lambda _context, _builder, _types, arguments: arguments[0]

    return intrinsic(open_state)


class _StateType(types.Type):
    def __init__(self, specs: Mapping[str, ArraySpec], groups: Mapping[str, Any]) -> None:
        super().__init__("State")
        self.array_names = list(specs)
        self.indirect_names = {name for name, spec in specs.items() if spec.is_indirect}
        self.attributes: dict[str, Any] = {"trunk": self}
        for name, (dtype, ndim, _) in specs.items():
            element = numba.from_dtype(dtype)
            self.attributes[name] = types.Array(element, ndim, "C") if ndim else element
        for name, group in groups.items():
            members = [self.attributes[field] for field in group._fields]
            self.attributes[name] = types.NamedTuple(members, group)


def _emit_attribute(context: Any, builder: Any, state_type: Any, address: Any, name: str) -> Any:
    result_type = state_type.attributes[name]
    if isinstance(result_type, types.NamedTuple):
        emit_member = partial(_emit_attribute, context, builder, state_type, address)
        return context.make_tuple(builder, result_type, list(map(emit_member, result_type.fields)))
    table = builder.inttoptr(address, INT64.as_pointer())
    if name == "trunk":
        index = 1 + len(state_type.array_names) * _ROW_LENGTH
        return builder.load(builder.gep(table, [INT64(index)]))
    row = 1 + state_type.array_names.index(name) * _ROW_LENGTH
    block, offset, *lengths = (
        builder.load(builder.gep(table, [INT64(index)]))
        for index in (0, *range(row, row + _ROW_LENGTH))
    )
    start = builder.add(block, offset)
    if name in state_type.indirect_names:
        header = builder.inttoptr(start, INT64.as_pointer())
        start, *lengths = (builder.load(builder.gep(header, [INT64(index)])) for index in (0, 1))
    if isinstance(result_type, types.Record):
        return builder.inttoptr(start, context.get_value_type(result_type))
    return emit_array(context, builder, result_type, start, lengths[: result_type.ndim])


register_model(_StateType)(partial(models.PrimitiveModel, be_type=INT64))
register_attribute_types(_StateType, lambda state_type, name: state_type.attributes.get(name))
lower_getattr_generic(_StateType)(_emit_attribute)
