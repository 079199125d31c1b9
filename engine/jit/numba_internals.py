"""Caching and code emission on numba's private interfaces. Check it first after an upgrade."""

import platform
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from numba import types
from numba.core import caching, cgutils
from numba.core.runtime.nrt import rtsys
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr
from numba.np.arrayobj import make_array, populate_array

from engine.jit.cache import PRECOMPILED_CPUS, PRECOMPILED_ROOT, get_cache_directory

_X86_64_V3_FEATURES = {"+avx2", "+bmi", "+bmi2", "+f16c", "+fma", "+lzcnt", "+movbe", "+xsave"}


class _Locator(caching._CacheLocator):
    def __init__(self, module_name: str) -> None:
        self._directory = str(get_cache_directory(module_name))

    @classmethod
    def from_function(cls, py_func: Any, py_file: str) -> _Locator:
        return cls(py_func.__module__)

    def get_cache_path(self) -> str:
        return self._directory

    def get_source_stamp(self) -> None:
        """The directory's name already identifies the source."""

    def get_disambiguator(self) -> str:
        return "0"


class _CacheImplementation(caching.CompileResultCacheImpl):
    _locator_classes = (_Locator,)  # type: ignore[assignment]


class _FunctionCache(caching.Cache):
    _impl_class = _CacheImplementation  # type: ignore[assignment]

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Unlike numba's, do not import its whole compiler, which only a cache miss needs."""
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            loaded = self._load_overload(sig, target_context)  # type: ignore[no-untyped-call]
            return loaded or self._load_precompiled(sig, target_context)

    def _load_precompiled(self: Any, sig: Any, target_context: Any) -> Any:
        cpu = PRECOMPILED_CPUS.get(platform.machine(), "generic")
        _, (triple, _, features), code_hashes = self._index_key(sig, target_context.codegen())
        if cpu != "generic" and not _X86_64_V3_FEATURES.issubset(features.split(",")):
            return None
        directory = str(PRECOMPILED_ROOT / Path(self.cache_path).name)
        index: Any = caching.IndexDataCacheFile(directory, self._impl.filename_base, None)
        data = index.load((sig, (triple, cpu, ""), code_hashes))
        return data and self._impl.rebuild(target_context, data)


def enable_caching(dispatcher: Any) -> None:
    """Cache the machine code of `dispatcher` without changing numba's process-wide settings."""
    dispatcher._cache = _FunctionCache(dispatcher.py_func)  # type: ignore[no-untyped-call]


def emit_array(
    context: Any, builder: Any, array_type: Any, address: Any, lengths: Sequence[Any]
) -> Any:
    """Emit, with `context` and `builder`, a contiguous `array_type` of `lengths` at `address`."""
    array = make_array(array_type)(context, builder)
    itemsize = context.get_abi_sizeof(context.get_data_type(array_type.dtype))
    strides = [context.get_constant(types.intp, itemsize)]
    for length in reversed(lengths[1:]):
        strides.insert(0, builder.mul(strides[0], length))
    convert = builder.bitcast if address.type.is_pointer else builder.inttoptr
    data = convert(address, array.data.type)
    populate_array(array, data, lengths, strides, itemsize=strides[-1], meminfo=None)
    return array._getvalue()


def emit_stack_memory(context: Any, builder: Any, element_type: Any, length: int) -> Any:
    """Emit, with `context` and `builder`, a pointer to `length` of `element_type` on the stack."""
    with builder.goto_entry_block():
        memory = builder.alloca(context.get_data_type(element_type), length)
    memory.align = 32
    return memory


def emit_data_pointer(context: Any, builder: Any, array_type: Any, array: Any) -> Any:
    """Emit, with `context` and `builder`, the pointer to the data of `array`, an `array_type`."""
    return make_array(array_type)(context, builder, array).data


def emit_call(builder: Any, name: str, function_type: Any, arguments: Sequence[Any]) -> Any:
    """Emit with `builder` a call of LLVM's function `name`, a `function_type`, on `arguments`."""
    function = cgutils.get_or_insert_function(builder.module, function_type, name)
    return builder.call(function, arguments)


def register_attribute_types(owner_type: type, get_type: Callable[[Any, str], Any]) -> None:
    """Type the attributes of `owner_type` by `get_type`, which takes an instance and a name."""

    class Attributes(AttributeTemplate):
        key = owner_type

        def generic_resolve(self, owner: Any, name: str) -> Any:  # type: ignore[override]
            return get_type(owner, name)

    infer_getattr(Attributes)
