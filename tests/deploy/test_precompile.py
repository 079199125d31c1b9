"""The machine code that a built package holds."""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

from engine.jit.cache import PRECOMPILED_CPUS

ROOT = Path(__file__).parents[2]

LIST_UNCOMPILED = """
import importlib, pathlib

from deploy.precompile import compile_entry_points
from engine.jit.linking import EntryPoint

compile_entry_points()
for path in [*pathlib.Path("engine").rglob("*.py"), *pathlib.Path("streamer").rglob("*.py")]:
    if "@jit_entry_point" in path.read_text():
        module = importlib.import_module(".".join(path.with_suffix("").parts))
        for name, value in vars(module).items():
            if isinstance(value, EntryPoint) and not value.overloads:
                print(value.py_func.__module__, name)
"""

SAMPLE = """
from engine.jit import COMPILATION_LISTENERS, jit_entry_point, jit_kernel

@jit_kernel
def double(value):
    return 2 * value

@jit_entry_point
def quadruple(value):
    return double(double(value))

def main():
    COMPILATION_LISTENERS.append(lambda: print("compiling"))
    print(quadruple(3))
"""


def run_python(code, directory, **variables):
    environment = os.environ | {"PYTHONPATH": str(directory)} | variables
    command = [sys.executable, "-c", code]
    result = subprocess.run(command, cwd=directory, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout.split("\n")[:-1]


def test_the_build_compiles_every_entry_point_but_that_of_a_migration():
    assert run_python(LIST_UNCOMPILED, ROOT) == ["engine.state.regressor_migration _add_levels"]


def test_precompiled_code_is_used_while_its_source_is_unchanged(tmp_path):
    shutil.copytree(ROOT / "engine", tmp_path / "engine")
    (tmp_path / "sample.py").write_text(SAMPLE)
    program, empty_cache = "import sample; sample.main()", tmp_path / "cache"
    build = {"NUMBA_CPU_NAME": PRECOMPILED_CPUS.get(platform.machine(), "generic")}
    build |= {"NUMBA_CPU_FEATURES": "", "STREAMER_CACHE": str(tmp_path / "engine/jit/precompiled")}
    assert run_python(program, tmp_path, **build) == ["compiling", "12"]
    assert run_python(program, tmp_path, STREAMER_CACHE=str(empty_cache)) == ["12"]
    assert not empty_cache.exists()
    (tmp_path / "sample.py").write_text(SAMPLE.replace("2 * value", "10 * value"))
    assert run_python(program, tmp_path, STREAMER_CACHE=str(empty_cache)) == ["compiling", "300"]
