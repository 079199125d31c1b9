"""The journal position that the pipeline was handling when it crashed, for the next attempt."""

import os
import struct
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

FILE_NAME = "handling"
WHOLE_ENTRY = -1
_ENCODING = struct.Struct("<qqq")


class CrashPosition(NamedTuple):
    entry: int = 0
    envelope_index: int = WHOLE_ENTRY
    attempt: int = 0


class CrashMarker:
    """A plain file that is never synced: it must survive a process crash, not a power loss."""

    def __init__(self, directory: Path) -> None:
        self._descriptor = os.open(directory / FILE_NAME, os.O_RDWR | os.O_CREAT, 0o600)

    def read_position(self) -> CrashPosition:
        """Return the last position written, or the default position if there is none."""
        data = os.pread(self._descriptor, _ENCODING.size, 0)
        is_complete = len(data) == _ENCODING.size
        return CrashPosition(*_ENCODING.unpack(data)) if is_complete else CrashPosition()

    def write_position(self, position: CrashPosition) -> None:
        """Overwrite the file with `position`."""
        with suppress(OSError):  # The journal reports a full disk.
            os.pwrite(self._descriptor, _ENCODING.pack(*position), 0)

    def close(self) -> None:
        os.close(self._descriptor)
