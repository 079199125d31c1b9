"""Runs a command in a subprocess, and measures what it used."""

import json
from collections.abc import Callable
from subprocess import PIPE
from tempfile import NamedTemporaryFile
from typing import Any, NamedTuple

from benchmarks.speed.sides import OURS, Side

# Linux counts a parent's memory in its child's peak, so the command needs a small parent.
_LAUNCHER = """
import os, sys
_, path, *arguments = sys.argv
pid = os.posix_spawn(sys.executable, [sys.executable, "-P", *arguments], os.environ)
_, status, usage = os.wait4(pid, 0)
with open(path, "w") as file:
    print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6, file=file)
sys.exit(os.waitstatus_to_exitcode(status))
"""


class Usage(NamedTuple):
    """What one command used, its startup and its child processes included."""

    cpu_seconds: float
    peak_megabytes: float
    output: str


def measure_process(
    side: Side, *arguments: Any, while_running: Callable[[], None] | None = None
) -> Usage:
    """Run the Python of `side` with `arguments`, and call `while_running`. Raises RuntimeError."""
    with NamedTemporaryFile("r") as usage_file:
        launcher = "-c", _LAUNCHER, usage_file.name, *arguments
        with side.start_python(*launcher, stdout=PIPE, stderr=PIPE, text=True) as process:
            if while_running:
                while_running()
            output, error_output = process.communicate()
        if process.returncode:
            command = " ".join(map(str, arguments))
            raise RuntimeError(f"`{command}` exited with {process.returncode}: {error_output}")
        cpu_seconds, peak_megabytes = map(float, usage_file.read().split())
    return Usage(cpu_seconds, peak_megabytes, output)


def measure_command(*arguments: Any, while_running: Callable[[], None] | None = None) -> Usage:
    """Run `streamer` with `arguments`, and call `while_running`. Raises RuntimeError on failure."""
    return measure_process(OURS, "-m", "streamer", *arguments, while_running=while_running)


def measure_replay(*arguments: Any) -> Usage:
    """Run `streamer replay` with `arguments`. Raises RuntimeError if it scored no case."""
    usage = measure_command("replay", *arguments, "--json")
    summary = json.loads(usage.output)
    if not any(entry["scored"] for entry in summary["streams"]):
        raise RuntimeError(f"the replay of {arguments} scored no case: {summary['rejected']}")
    return usage
