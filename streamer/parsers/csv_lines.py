"""`format = "csv"`: lines of cells in the order of the option `columns`."""

import csv
import re
from collections.abc import Sequence

from streamer.config.stream import StreamOptions
from streamer.core.records import INVALID_RECORD, Record
from streamer.core.rejections import RejectedInputError
from streamer.parsers.parser import Parser
from streamer.parsers.text import strip_padding

_DECIMAL_COMMA = re.compile(r"^([-+]?\d+),(\d+)$")


class CsvParser(Parser):
    """A line that repeats the header is skipped."""

    def parse_payload(
        self, topic: str, payload: bytes, options: StreamOptions, arrival_time: float
    ) -> Sequence[Record]:
        lines, names = strip_padding(payload).decode().splitlines(), options.columns
        for delimiter in ";\t|, ":  # Commas and spaces come last: they also occur inside cells.
            try:
                rows = [
                    tuple(_normalize_cell(cell.strip(), delimiter) for cell in row)
                    for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
                    if row
                ]
            except csv.Error:
                continue
            if any(len(row) == len(names) for row in rows):
                return [
                    (names, row, "") if len(row) == len(names) else INVALID_RECORD
                    for row in rows
                    if row != names
                ]
        raise RejectedInputError("unparsable")


def _normalize_cell(text: str, delimiter: str) -> str:
    """Semicolons separate cells in locales whose decimal mark is the comma."""
    return _DECIMAL_COMMA.sub(r"\1.\2", text) if delimiter == ";" else text
