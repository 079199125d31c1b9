"""Records that Python owns and compiled code reads by address, with arrays of any length."""

from typing import Any, Final

import numpy as np
from numpy.typing import NDArray

from engine.jit import Record, Records, define_record, get_address, jit_inline, view_array

ARRAY_REFERENCE: Final = define_record(address="i8", length="i8")


class NativeRecord:
    """One record, and the arrays that its `ARRAY_REFERENCE` fields keep pointing to."""

    __slots__ = ("address", "arrays", "record")

    def __init__(self, template: NDArray[Any], **arrays: NDArray[Any]) -> None:
        """Start from a copy of the one-element array `template`, and attach `arrays`."""
        storage = repeat_template(template, 1)
        self.record, self.address = storage[0], get_address(storage)
        self.arrays: dict[str, NDArray[Any]] = {}
        for name, array in arrays.items():
            self.attach_array(name, array)

    def attach_array(self, name: str, array: NDArray[Any]) -> None:
        """Point the field `name` at the contiguous `array`, and keep the array alive."""
        self.arrays[name] = array
        self.record[name] = get_address(array), len(array)


def repeat_template(template: NDArray[Any], count: int) -> NDArray[Any]:
    """Return `count` copies of `template`. numpy would copy them one member at a time."""
    return np.frombuffer(bytearray(template.tobytes()) * count, template.dtype)


def build_template(dtype: np.dtype[np.void], **defaults: Any) -> NDArray[Any]:
    """Return one record of `dtype`, zero except for `defaults`."""
    template = np.zeros(1, dtype)
    for name, value in defaults.items():
        template[name] = value
    return template


@jit_inline
def view_reference(reference: Record, dtype: Any) -> Records:
    """Return the array of `dtype` that the `ARRAY_REFERENCE` `reference` points to."""
    return view_array(reference.address, reference.length, dtype)


@jit_inline
def view_record(address: int, dtype: Any) -> Record:
    """Return the record of `dtype` at `address`."""
    return view_array(address, 1, dtype)[0]
