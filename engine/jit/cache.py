"""The on-disk cache of machine code, keyed by all the source that an entry point can reach.

numba's own cache notices an edit only in the file of the cached function, writes beside the
source, and can be redirected only for the whole process.
"""

import hashlib
import os
import re
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Final

import platformdirs

PRECOMPILED_ROOT: Final = Path(__file__).with_name("precompiled")
"""A built package holds machine code here, in the layout of the cache."""
PRECOMPILED_CPUS: Final = {"x86_64": "x86-64-v3", "AMD64": "x86-64-v3"}
"""By `platform.machine()`, the CPU for which that code is compiled. The default is "generic"."""

COMPILATION_LISTENERS: Final[list[Callable[[], object]]] = []
"""Each is called for every function that has to be compiled."""

_IMPORT = re.compile(rb"^(?:lazy )?from ([\w.]+) import (\([^)]*|.*)", re.MULTILINE)


def report_compilation() -> None:
    """Tell the listeners that one more function is being compiled."""
    for listener in COMPILATION_LISTENERS:
        listener()


def get_cache_directory(module_name: str) -> Path:
    """Return the directory for the machine code of the entry points in `module_name`."""
    root = os.environ.get("STREAMER_CACHE") or platformdirs.user_cache_dir("streamer")
    return Path(root, compute_source_digest(module_name))


def compute_source_digest(module_name: str) -> str:
    """Hash the source of `module_name` and of its transitive imports.

    Imports are followed within `engine` and within the module's own top-level package.
    """
    packages = {"engine", module_name.partition(".")[0]}
    sources: dict[str, bytes] = {}
    pending = [module_name]
    while pending:
        name = pending.pop()
        if name not in sources and name.partition(".")[0] in packages:
            sources[name], imported_names = _read_module(name)
            pending += imported_names
    return hashlib.sha256(b"".join(sources[name] for name in sorted(sources))).hexdigest()[:16]


@cache
def _read_module(name: str) -> tuple[bytes, list[str]]:
    """Return the source of the module `name`, and the modules that its imports may refer to."""
    path = _find_module_path(name)
    source = path.read_bytes() if path else b""
    imported_names = []
    for package, members in _IMPORT.findall(source):
        imported_names.append(package.decode())
        # `from package import member` may import a submodule.
        submodules = re.findall(rb"\b[a-z]\w*", members)
        imported_names += [f"{package.decode()}.{member.decode()}" for member in submodules]
    return source, imported_names


@cache
def _find_module_path(name: str) -> Path | None:
    """Locate a module without importing its parent packages."""
    parent_name, _, member = name.rpartition(".")
    if not parent_name:
        spec = find_spec(name)
        return Path(spec.origin) if spec and spec.origin else None
    parent = _find_module_path(parent_name)
    if parent is None or parent.name != "__init__.py":
        return None
    candidates = (parent.with_name(f"{member}.py"), parent.parent / member / "__init__.py")
    return next(filter(Path.exists, candidates), None)
