"""The explicit description of a file: inference produces it, and the readers follow it."""

from dataclasses import dataclass
from enum import Enum, auto


class FileKind(Enum):
    TEXT_TABLE = auto()
    PARQUET = auto()
    MESSAGE_LINES = auto()
    """One payload, or one `mosquitto_sub -F %j` message, on each line."""
    TOPIC_LINES = auto()
    """A topic and a payload on each line, as `mosquitto_sub -v` writes them."""
    METRIC_LINES = auto()
    """A Prometheus sample with its time on each line."""
    JSON_ITEMS = auto()
    """A JSON array, or JSON objects that span several lines."""


@dataclass(frozen=True)
class TableLayout:
    delimiter: str
    skipped_line_count: int
    """The number of lines above the first data row."""
    names: tuple[str | None, ...]
    """None for a column that is dropped: row numbers, or an empty column without a name."""
    header_cells: tuple[str, ...]
    """The header as written, to recognize it when it is repeated."""
    starts_with_text: bool | None = None
    """Whether the first column holds text, in which case `Total` there is a value.

    None until a block starts with a line that is not empty.
    """


@dataclass(frozen=True)
class TimeFormat:
    name: str | None = None
    """The source column whose position the converted times take."""
    date_column: str | None = None
    """The source column of the dates. None if there is none, or if the times are epochs."""
    time_of_day_column: str | None = None
    date_order: str | None = None
    """dmy, mdy, ymd or serial. None until a date requires it."""
    is_yearly: bool = False
    zone: str | None = None
    """The time zone that the header gives for times that name none."""
    is_renamed: bool = False
    """Whether the column `name` is called `time` once converted, so that it is used as such."""

    @property
    def source_columns(self) -> set[str]:
        """The columns that are converted to the column `name`."""
        if not self.date_column:
            return set()
        return {self.date_column, self.time_of_day_column or self.date_column}

    @property
    def is_single_column(self) -> bool:
        """Whether each cell of the column `name` is a complete date, with any time of day."""
        return (
            self.source_columns == {self.name}
            and not (self.is_yearly or self.zone)
            and self.date_order != "serial"
        )


@dataclass(frozen=True, kw_only=True)
class FileFormat:
    """How to read a file.

    A file is read once, since it may be a pipe. A date order, decimal mark or unit that no row has
    required yet is therefore unset, and inference returns a completed copy when a row requires it.
    A value that is set never changes.
    """

    kind: FileKind
    layout: TableLayout | None = None
    time: TimeFormat = TimeFormat()
    decimal_marks: frozendict[str, str] = frozendict()
    units: frozendict[str, str] = frozendict()
    """The unit that is removed from each column's numbers. Empty if the column has none."""


class IncompleteFormatError(Exception):
    """A block requires a part of the FileFormat that is unset."""
