import os
import subprocess
import sys

import pytest

from engine.jit import cache

SOURCES = {
    "__init__.py": "",
    "entry.py": "from sample.callee import (\n    double,\n)\nfrom sample import tables\n",
    "callee.py": "lazy from sample.constants import FACTOR\n",
    "constants.py": "FACTOR = 2\n",
    "tables/__init__.py": "SIZE = 1\n",
    "unrelated.py": "",
}


def compute_digest():
    cache._read_module.cache_clear()
    cache._find_module_path.cache_clear()
    return cache.compute_source_digest("sample.entry")


@pytest.mark.parametrize("edited", list(SOURCES)[1:])
def test_the_digest_changes_with_exactly_the_imported_files(edited, tmp_path, monkeypatch):
    (tmp_path / "sample" / "tables").mkdir(parents=True)
    for name, source in SOURCES.items():
        (tmp_path / "sample" / name).write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    original = compute_digest()
    (tmp_path / "sample" / edited).write_text(SOURCES[edited] + "EXTRA = 1\n")
    assert (compute_digest() != original) == (edited != "unrelated.py")


PROGRAM = """
import os
import numba

before = {name: value for name, value in vars(numba.config).items() if name.isupper()}
variable = os.environ.get("NUMBA_CACHE_DIR")

import streamer

model = streamer.Forecaster()
model.learn_one({}, 1.0)
assert model.predict_one({}) == 1.0
assert os.environ.get("NUMBA_CACHE_DIR") == variable
assert {name: getattr(numba.config, name) for name in before} == before
"""


@pytest.mark.parametrize("is_set", [False, True])
def test_the_host_programs_numba_settings_are_untouched(is_set, tmp_path):
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    if is_set:
        environment["NUMBA_CACHE_DIR"] = str(tmp_path)
    subprocess.run([sys.executable, "-c", PROGRAM], env=environment, check=True, timeout=600)
    assert not any(tmp_path.iterdir())
