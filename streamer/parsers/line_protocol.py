"""InfluxDB line protocol."""

import math
import re

from line_protocol_parser import LineFormatError, parse_line

from streamer.core.records import INVALID_RECORD, Record, build_record, build_time_field
from streamer.core.rejections import RejectedInputError
from streamer.core.timestamps import parse_time

_LINE = re.compile(r'(?:[^\n=]++|="(?:[^"\\]++|\\.)*+"(?=[,\s]|$)|=)++')
"""One line, whose quoted values may hold line breaks."""
_NON_FINITE_VALUE = re.compile(
    r"=[-+]?(?:(nan)|inf|infinity|ovf|(\d++\.?\d*+e\+?\d++))(?=[,\s]|$)", re.IGNORECASE
)


def parse_line_protocol(text: str) -> list[Record]:
    """Return a record for each point in `text`. Its series is the measurement and the tags."""
    lines = _LINE.findall(text) if '"' in text else text.split("\n")
    records = [_parse_point(line) for line in lines if line.strip()[:1] not in ("", "#")]
    if all(record is INVALID_RECORD for record in records):
        raise RejectedInputError("unparsable")
    return records


def _parse_point(line: str) -> Record:
    try:
        point = parse_line(line.strip())
    except LineFormatError:
        repaired = _NON_FINITE_VALUE.sub(_quote_value, line)
        return INVALID_RECORD if repaired == line else _parse_point(repaired)
    tags = (f"{tag}={value}" for tag, value in sorted(point["tags"].items()))
    fields = dict(sorted(point["fields"].items()))
    if (time := parse_time(point["time"], any_number=True)) is not None:
        fields |= build_time_field(time)
    return build_record(fields, ",".join([point["measurement"], *tags]))


def _quote_value(match: re.Match[str]) -> str:
    """Return a string value that reads as missing for NaN, and as out of range otherwise."""
    if match[2] and math.isfinite(float(match[2])):
        return match[0]
    return '=""' if match[1] else '="inf"'
