"""The samples that `promtool tsdb dump` and `promtool tsdb dump-openmetrics` write."""

import json
import re
from typing import Final

import msgspec

_LABEL: Final = re.compile(r'("(?:[^"\\]|\\.)*+"|\w++)\s*=\s*("(?:[^"\\]|\\.)*+")')
METRIC_LINE: Final = re.compile(
    r'(?=[{a-zA-Z_:])(?P<name>[\w:]*+)(?:\{(?P<labels>(?:[^"}]++|"(?:[^"\\]|\\.)*+")*+)\})?'
    r" (?P<value>[-+]?(?:[\d.]++(?:e[-+]?\d++)?|NaN|Inf)) (?P<time>\d{9,13}(?:\.\d++)?)\s*$"
)


def convert_metric_line(line: str) -> str:
    """Return `line` as a sample of Prometheus's HTTP API, or unchanged if it is not a sample.

    >>> convert_metric_line('up{job="a"} 1 1800000000.5')
    '{"metric":{"__name__":"up","job":"a"},"values":[[1800000000.5,"1"]]}'
    """
    if not (match := METRIC_LINE.match(line)):
        return line
    labels = {"__name__": match["name"]} if match["name"] else {}
    for name, text in _LABEL.findall(match["labels"] or ""):
        labels[name.strip('"')] = _unquote(text)
    sample = {"metric": labels, "values": [[float(match["time"]), match["value"]]]}
    return msgspec.json.encode(sample).decode()


def _unquote(text: str) -> str:
    try:
        unquoted = str(json.loads(text))
    except ValueError:  # Go has escapes that JSON lacks.
        unquoted = text[1:-1]
    return unquoted.encode(errors="replace").decode()
