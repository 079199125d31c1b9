"""The acknowledged positions of a session, in a file that survives a process crash."""

import os
import struct
import weakref
from contextlib import suppress
from pathlib import Path

FILE_PREFIX = "handling-"
"""The store sets the permissions of the files whose names start like its crash marker."""
POSITION_MASK = 0xFFFF
"""A position counts the distinct messages of a session, and wraps around."""
_ENCODING = struct.Struct("<HHH")


class Progress:
    """The positions of the last message received, acknowledged, and known to be acknowledged.

    An acknowledgement follows the commit, so the journal cannot record it. The file is never
    synced: recording an acknowledgement must not delay sending it.
    """

    def __init__(self, path: Path | None = None) -> None:
        """Continue from the file at `path`. Without one, nothing survives the process."""
        self._descriptor: int | None = None
        data = b""
        if path:
            with suppress(OSError):  # The journal reports a full disk.
                self._descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
                weakref.finalize(self, os.close, self._descriptor)
                data = os.pread(self._descriptor, _ENCODING.size, 0)
        self._is_known = len(data) == _ENCODING.size
        positions = _ENCODING.unpack(data) if self._is_known else (0, 0, 0)
        self._received, self.sent, self.confirmed = positions

    def validate_positions(self, committed: int, max_count: int) -> None:
        """Keep the stored positions only if they fit the journal's `committed` position.

        Otherwise, as after a power loss, any of the last `max_count` messages may come again.
        """
        offsets = [
            (position - self.confirmed) & POSITION_MASK
            for position in (self.sent, committed, self._received)
        ]
        if not self._is_known or offsets != sorted(offsets) or offsets[1] > max_count:
            self.sent, self.confirmed = committed, (committed - max_count) & POSITION_MASK
        self.record_received(committed)

    def resume_from(self, position: int) -> None:
        """Record that the broker has the acknowledgements through `position`, and no others."""
        self.sent = self.confirmed = position & POSITION_MASK
        self._write_positions()

    def record_received(self, position: int) -> None:
        """Record that the messages through `position` may be committed."""
        self._received = position
        self._write_positions()

    def record_sent(self, position: int) -> None:
        """Record that the acknowledgements through `position` are being sent."""
        self.sent = position
        self._write_positions()

    def record_confirmed(self, position: int) -> None:
        """Record that the broker has read the acknowledgements through `position`."""
        self.confirmed = position
        self._write_positions()

    def _write_positions(self) -> None:
        if self._descriptor is not None:
            data = _ENCODING.pack(self._received, self.sent, self.confirmed)
            with suppress(OSError):
                os.pwrite(self._descriptor, data, 0)
