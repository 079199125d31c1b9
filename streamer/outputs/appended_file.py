"""A file of lines that gets each result exactly once, even across a crash."""

import os

import structlog

from streamer.core.errors import InputError
from streamer.pipeline.results import Output


class AppendedFile(Output):
    def __init__(
        self, contents: str, path: str, header: bytes, append: bool, saved_position: int | None
    ) -> None:
        """`contents` names what the file at `path` holds, and a new file starts with `header`.

        Unless `append`, it is overwritten. `saved_position` is its `position` at the checkpoint.
        """
        self._contents, self.path = contents, path
        try:
            self._file = open(path, "a+b" if append else "wb", buffering=0)  # noqa: SIM115
            size = os.fstat(self._file.fileno()).st_size
            is_ahead = saved_position is not None and saved_position < size
            self._replayed_size = size - (saved_position or 0) if is_ahead else 0
            """Bytes written after the checkpoint, which a recovery is about to produce again."""
            self.position = size - self._replayed_size
            self.header = os.pread(self._file.fileno(), len(header), 0) if size else header
            """The start of the file, which differs from `header` if another release wrote it."""
            if not size:
                self._append_bytes(header)
            elif not self._replayed_size:
                self._end_line(size)
        except OSError as error:
            raise InputError(f"Cannot write {contents} to {path}: {error.strerror}.") from None

    def read_first_line(self) -> bytes:
        """Return the first line of a file that is appended to, or its first 64 KiB."""
        return os.pread(self._file.fileno(), 1 << 16, 0).partition(b"\n")[0]

    def get_positions(self) -> dict[str, int]:
        return {self.path: self.position}

    def write_lines(self, lines: bytes) -> None:
        """A failure is recorded and logged, so that a full disk does not stop the training."""
        try:
            self._append_bytes(self._skip_written_lines(lines))
        except OSError as error:
            contents = self._contents
            if self.failure is None:
                structlog.get_logger().error(f"cannot write {contents}", cause=error.strerror)
            self.failure = f"Some {contents} were not written to {self.path}: {error.strerror}."

    def _skip_written_lines(self, lines: bytes) -> bytes:
        """Return `lines` without those that were written before a crash."""
        if not self._replayed_size:
            return lines
        self._file.seek(self.position)
        existing = self._file.read(min(len(lines), self._replayed_size))
        if not lines.startswith(existing):
            self.position, self._replayed_size = self.position + self._replayed_size, 0
            self._end_line(self.position)
            return lines
        self.position += len(existing)
        self._replayed_size -= len(existing)
        return lines[len(existing) :]

    def _end_line(self, size: int) -> None:
        self._file.seek(size - 1)
        if self._file.read(1) != b"\n":
            self._append_bytes(b"\n")

    def _append_bytes(self, data: bytes) -> None:
        while data:
            written = self._file.write(data)
            self.position += written
            data = data[written:]

    def close(self) -> None:
        self._file.close()
