"""The implementations that a benchmark compares: this checkout, a baseline and the peer."""

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[2]


@dataclass(frozen=True)
class Side:
    """One implementation, which runs in its own processes."""

    name: str
    checkout: Path = ROOT
    """The directory from which its processes import `streamer` and `engine`."""

    def start_python(self, *arguments: object, **options: Any) -> subprocess.Popen:
        """Start this interpreter with `arguments` and the Popen `options`, on `checkout`."""
        # -P keeps the working directory, which may be another checkout, off sys.path.
        command = [sys.executable, "-P", *map(str, arguments)]
        environment = os.environ | {"PYTHONPATH": str(self.checkout)}
        return subprocess.Popen(command, env=environment, **options)


OURS = Side("ours")
PEER = Side("peer")


def select_sides(baseline: Path | None, include_peer: bool) -> list[Side]:
    """Return ours, then the checkout at `baseline` if given, then the peer if `include_peer`."""
    sides = [OURS]
    if baseline:
        sides.append(Side("baseline", baseline.resolve()))
    return [*sides, PEER] if include_peer else sides
