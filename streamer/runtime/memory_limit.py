"""The default of `memory_bytes`, from the memory that this process may use."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

_RESERVED_BYTES = 384 << 20
"""For the interpreter, the compiled code, the queues and the responses to scrapes."""
_MIN_BUDGET_BYTES = 16 << 20


def compute_model_budget(memory_limit: int) -> int:
    """Return the bytes for loaded models in a process that may use `memory_limit` bytes."""
    return max(min(memory_limit // 2, memory_limit - _RESERVED_BYTES), _MIN_BUDGET_BYTES)


def read_memory_limit(root: Path = Path("/")) -> int:
    """Return the least of the machine's memory and the limits of this process's cgroups.

    `root` is the directory that holds `proc` and `sys`.
    """
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for path in _list_limit_files(root):
        with suppress(OSError, ValueError):  # The file is absent, or holds "max".
            limits.append(int(path.read_text()))
    return min(limits)


def _list_limit_files(root: Path) -> Iterator[Path]:
    """A cgroup inherits its ancestors' limits, and a container may mount its own as the root."""
    try:
        lines = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return
    for line in lines:
        _, controllers, name = line.split(":", 2)
        cgroup = PurePosixPath(name.lstrip("/"))
        for ancestor in (cgroup, *cgroup.parents):
            if not controllers:
                yield root / "sys/fs/cgroup" / ancestor / "memory.max"
                yield root / "sys/fs/cgroup" / ancestor / "memory.high"
            elif "memory" in controllers.split(","):
                yield root / "sys/fs/cgroup/memory" / ancestor / "memory.limit_in_bytes"
