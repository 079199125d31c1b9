"""Adds the engine's machine code to a wheel, so that the first start does not have to compile."""

import os
import platform
import runpy
import subprocess
import sys
from tempfile import TemporaryDirectory
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class PrecompileHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._cache = TemporaryDirectory()
        if version == "editable":
            return
        cpus = runpy.run_path(os.path.join(self.root, "engine/jit/cache.py"))["PRECOMPILED_CPUS"]
        environment = {k: v for k, v in os.environ.items() if not k.startswith("STREAMER_")}
        environment["STREAMER_CACHE"], environment["NUMBA_CPU_FEATURES"] = self._cache.name, ""
        environment["NUMBA_CPU_NAME"] = cpus.get(platform.machine(), "generic")
        command = [sys.executable, "-B", "-m", "deploy.precompile"]
        # A machine that cannot run this code still gets a wheel, which compiles at its first start.
        if subprocess.run(command, cwd=self.root, env=environment).returncode == 0:
            build_data["force_include"][self._cache.name] = "engine/jit/precompiled"
        else:
            self.app.display_warning("Precompiling failed, so the wheel holds no machine code.")

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._cache.cleanup()
