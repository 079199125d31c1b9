"""The options that describe a file. One that is None is inferred from the file's content."""

from dataclasses import dataclass, replace

from streamer.config.stream import StreamOptions
from streamer.files.format import FileKind


@dataclass(frozen=True, kw_only=True)
class FileOptions:
    time: str | None = None
    columns: tuple[str, ...] = ()
    """The names of the columns, for a table that has no header."""
    reading_names: tuple[str, ...] = ()
    """The columns that are named as targets, inputs or keys, and so are not the time."""
    detects_time: bool = True
    """Whether the only field of times is read as `time`, whatever its name."""
    header_line: int | None = None
    delimiter: str | None = None
    decimal: str | None = None
    dates: str | None = None
    """dmy, mdy or ymd, or serial for a spreadsheet's count of days."""
    encoding: str | None = None

    def find_unused_options(self, kind: FileKind) -> list[str]:
        """Return the options that are set, but that a file of this `kind` does not use."""
        unused = ["delimiter", "decimal", "header_line"] * (kind is not FileKind.TEXT_TABLE)
        if kind is FileKind.PARQUET:
            unused += ["encoding", "columns"]
        elif kind is FileKind.TOPIC_LINES:
            unused.append("dates")
        return [f"--{name.replace('_', '-')}" for name in unused if getattr(self, name)]

    def apply_stream_options(self, stream: StreamOptions) -> FileOptions:
        """Return these options with the field names that `stream` gives."""
        names = (*stream.target, *(stream.inputs or ()), stream.key or "", stream.id or "")
        return replace(self, time=stream.time, columns=stream.columns, reading_names=names)
