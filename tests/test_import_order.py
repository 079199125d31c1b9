"""The import order of the two packages, and the length of their function names.

Imports are read from the syntax tree, so `lazy` imports and imports inside functions count too.
"""

import ast
import graphlib
from functools import cache
from importlib.util import resolve_name
from pathlib import Path
from typing import NamedTuple

import pytest

ROOT = Path(__file__).parent.parent
LAYERS = {
    "streamer": [
        {"__init__", "__main__"},
        {"cli", "api"},
        {"demo", "probe", "audit"},
        {"runtime"},
        {"web", "outputs"},
        {"reporting"},
        {"pipeline"},
        {"files", "history"},
        {"streams"},
        {"parsers", "connectors", "storage", "challengers"},
        {"config"},
        {"core"},
    ],
    "engine": [
        {"__init__"},
        {"execution", "audit", "comparison"},
        {"state"},
        {"models", "evaluation", "monitoring", "diagnostics"},
        {"features", "network"},
        {"jit"},
        {"limits"},
    ],
}
"""A subpackage may import itself and those in later layers."""
ENGINE_INTERFACE = {"engine", "engine.audit", "engine.comparison", "engine.jit", "engine.limits"}
MAX_ONE_WORD_FRACTION = 0.15


class Import(NamedTuple):
    importer: str
    module: str
    name: str | None
    """The attribute that is imported from `module`, if any."""


@cache
def parse_modules():
    """Return the syntax tree of each source module, and whether it is a package, by its name."""
    modules = {}
    for package in LAYERS:
        for path in sorted((ROOT / package).rglob("*.py")):
            name = ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
            modules[name] = ast.parse(path.read_bytes()), path.stem == "__init__"
    return modules


def find_imports(importer, tree, is_package):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (Import(importer, alias.name, None) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            package = importer if is_package else importer.rpartition(".")[0]
            module = resolve_name("." * node.level + (node.module or ""), package)
            for alias in node.names:
                if (submodule := f"{module}.{alias.name}") in parse_modules():
                    yield Import(importer, submodule, None)
                else:
                    yield Import(importer, module, alias.name)


def list_imports(from_packages=LAYERS, to_packages=LAYERS):
    return [
        entry
        for name, source in parse_modules().items()
        if split_module(name)[0] in from_packages
        for entry in find_imports(name, *source)
        if split_module(entry.module)[0] in to_packages
    ]


def split_module(module):
    """Return the top-level package of `module`, and its subpackage."""
    package, subpackage, *_ = f"{module}.__init__".split(".")
    return package, subpackage


def get_layer_index(module):
    package, subpackage = split_module(module)
    return next((i for i, layer in enumerate(LAYERS[package]) if subpackage in layer), None)


def list_top_level_names(module):
    """Return the names that the top-level statements of `module` bind."""
    names = set()
    for node in parse_modules()[module][0].body:
        if isinstance(node, ast.Import | ast.ImportFrom):
            names.update(alias.asname or alias.name for alias in node.names)
        elif isinstance(node, ast.FunctionDef | ast.ClassDef):
            names.add(node.name)
        else:
            variables = (child for child in ast.walk(node) if isinstance(child, ast.Name))
            names.update(child.id for child in variables if isinstance(child.ctx, ast.Store))
    return names


def assert_no_imports(violations):
    lines = sorted({f"{entry.importer} imports {entry.module}" for entry in violations})
    assert not lines, "\n".join(lines)


def test_lazy_nested_and_relative_imports_are_found():
    source = "lazy import numba\ndef run():\n    from ..core import errors\n    from . import x"
    assert list(find_imports("streamer.cli.main", ast.parse(source), False)) == [
        ("streamer.cli.main", "numba", None),
        ("streamer.cli.main", "streamer.core.errors", None),
        ("streamer.cli.main", "streamer.cli", "x"),
    ]


def test_every_module_is_in_a_layer():
    assert [module for module in parse_modules() if get_layer_index(module) is None] == []


@pytest.mark.parametrize("package", LAYERS)
def test_subpackages_import_only_lower_layers(package):
    assert_no_imports(
        entry
        for entry in list_imports([package], [package])
        if split_module(entry.importer) != split_module(entry.module)
        and get_layer_index(entry.module) <= get_layer_index(entry.importer)
    )


def test_modules_have_no_import_cycle():
    sorter = graphlib.TopologicalSorter()
    for entry in list_imports():
        sorter.add(entry.importer, entry.module)
    try:
        sorter.prepare()
    except graphlib.CycleError as error:
        pytest.fail(" imports ".join(reversed(error.args[1])))


def test_engine_never_imports_streamer():
    assert_no_imports(list_imports(["engine"], ["streamer"]))


def test_streamer_imports_only_the_engine_interface():
    assert_no_imports(
        entry
        for entry in list_imports(["streamer"], ["engine"])
        if entry.module not in ENGINE_INTERFACE
        or (entry.name and entry.name not in list_top_level_names(entry.module))
    )


def test_only_the_jit_package_imports_numba_or_llvmlite():
    assert_no_imports(
        entry
        for entry in list_imports(to_packages=["numba", "llvmlite"])
        if split_module(entry.importer) != ("engine", "jit")
    )


def test_few_functions_have_one_word_names():
    functions = [
        (module, node.name)
        for module, (tree, _) in parse_modules().items()
        for node in ast.walk(tree)
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
        and not (node.name.startswith("__") and node.name.endswith("__"))
    ]
    one_word = [f"{module}.{name}" for module, name in functions if "_" not in name.strip("_")]
    fraction = len(one_word) / len(functions)
    assert fraction <= MAX_ONE_WORD_FRACTION, f"{fraction:.1%}: {', '.join(one_word)}"
