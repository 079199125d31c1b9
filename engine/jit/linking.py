"""Whole-program compilation, on numba's private interfaces. Check it first after an upgrade.

numba links, optimizes and assembles every function together with all of its callees, so a leaf is
processed again at each level above it. Here a function that compiled code calls is only lowered to
LLVM IR, and the function that Python calls is linked, optimized and assembled once.
"""

from collections.abc import Callable
from functools import cached_property, update_wrapper
from typing import Any

import numba
from llvmlite.binding import Linkage, parse_assembly
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import CPUDispatcher

from engine.jit.cache import report_compilation

_get_own_module: Any = JITCodeLibrary._get_module_for_linking


class _UnlinkedLibrary(JITCodeLibrary):
    """The unoptimized IR of one function, and the libraries of its callees."""

    def _optimize_functions(self, ll_module: Any) -> None:
        ll_module.data_layout = self._codegen._data_layout

    def finalize(self) -> None:
        self._finalized = True

    def _get_module_for_linking(self) -> Any:
        """`numba.njit` could link it to a namesake in a program, whose arguments LLVM changed."""
        raise TypeError(f"the kernel {self.name} can be called only from Python or from a kernel")


class _ProgramLibrary(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        """One pass suffices without reference counts. It vectorizes short, unrolled loops too."""
        manager, builder = self._codegen._module_pass_manager(slp_vectorize=True)
        manager.run(self._final_module, builder)

    def finalize(self) -> None:
        exported = {f.name for f in self._final_module.functions if not f.is_declaration}
        _link_callees(self._final_module, self)
        for function in self._final_module.functions:
            if not function.is_declaration and function.name not in exported:
                function.linkage = Linkage.internal
        self._linking_libraries = []
        super().finalize()
        # The cache holds this module for its names alone, and parses it at every start.
        stubs = (f'define void @"{name}"() {{ ret void }}' for name in sorted(exported))
        self._shared_module = parse_assembly("\n".join(stubs))


def _link_callees(module: Any, library: Any) -> None:
    callees: dict[Any, None] = {}
    _collect_callees(library, callees)
    # The linker drops a definition that nothing refers to yet, so callers come first.
    for callee in reversed(callees):
        module.link_in(_get_own_module(callee), preserve=True)


def _collect_callees(library: Any, callees: dict[Any, None]) -> None:
    """Add to `callees` the libraries that `library` reaches, each after its own callees."""
    for callee in library._linking_libraries:
        if callee not in callees:
            if isinstance(callee, _UnlinkedLibrary):
                _collect_callees(callee, callees)
            callees[callee] = None


class _CalleeCompiler(Compiler):
    may_inline = True

    def compile_extra(self, func: Any) -> Any:
        report_compilation()
        context = self.state.targetctx
        library = self.state.library = _UnlinkedLibrary(context.codegen(), func.__qualname__)
        self.state.flags.no_compile = True
        result = super().compile_extra(func)
        if not self.may_inline:
            library.get_function(result.fndesc.llvm_func_name).add_function_attribute("noinline")
        # numba keys an implementation by its entry point, which may be any built-in method.
        key = library.__sizeof__
        context.insert_user_function(key, result.fndesc, [library])
        return result._replace(entry_point=key)


class _OutlinedCompiler(_CalleeCompiler):
    may_inline = False


class _ProgramCompiler(Compiler):
    def compile_extra(self, func: Any) -> Any:
        self.state.library = _ProgramLibrary(self.state.targetctx.codegen(), func.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(func)


class Kernel:
    """A `function` that compiles with numba's `options` when Python or compiled code calls it.

    Most are never called when the machine code is cached, so their dispatchers are made on demand.
    """

    def __init__(
        self, function: Callable[..., Any], may_inline: bool = True, **options: Any
    ) -> None:
        update_wrapper(self, function)
        self._callee_compiler = _CalleeCompiler if may_inline else _OutlinedCompiler
        # numba reads these two to inline a function.
        self.py_func, self.targetoptions = function, options

    def __call__(self, *arguments: Any) -> Any:
        return self._program(*arguments)

    @cached_property
    def _program(self) -> Any:
        return numba.njit(self.py_func, pipeline_class=_ProgramCompiler, **self.targetoptions)

    @cached_property
    def _callee(self) -> Any:
        options: dict[str, Any] = {**self.targetoptions, "no_cpython_wrapper": True}
        return numba.njit(self.py_func, pipeline_class=self._callee_compiler, **options)

    @property
    def _numba_type_(self) -> Any:
        return self._callee._numba_type_


class EntryPoint(CPUDispatcher):
    """Like a `Kernel`, without the cost of a Python frame for each call."""

    def __init__(self, function: Callable[..., Any], **options: Any) -> None:
        self._kernel = Kernel(function, **options)
        options["nopython"] = True
        super().__init__(function, targetoptions=options, pipeline_class=_ProgramCompiler)

    @property
    def _numba_type_(self) -> Any:
        return self._kernel._numba_type_
