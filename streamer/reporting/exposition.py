"""Prometheus's text format, written a column of values at a time.

prometheus-client builds several objects for each sample, which takes seconds at 10,000 streams.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
# Prometheus reserves `_sum` for summaries and histograms, unless a metric is untyped.
_TYPES_BY_SUFFIX = {"total": "counter", "sum": "untyped"}


class Column(NamedTuple):
    """Samples of one metric. A value that is not finite has no sample."""

    labels: NDArray[Any]
    """For each value, its labels as `format_label_sets` writes them."""
    values: ArrayLike
    shared: str = ""
    """More labels, the same for each value, such as `,layer="1"`."""


class Metric(NamedTuple):
    name: str
    help: str
    columns: Iterable[Column]


def format_label_sets(**labels: Iterable[str]) -> NDArray[Any]:
    """Return one encoded label set for each position in the sequences `labels`.

    >>> format_label_sets(a=["x", "y"], b=["1", "2"]).tolist()
    [b'a="x",b="1"', b'a="y",b="2"']
    """
    pairs = [
        [f'{name}="{_escape_label_value(text)}"' for text in texts]
        for name, texts in labels.items()
    ]
    return np.array([",".join(row).encode() for row in zip(*pairs, strict=True)], dtype=object)


def build_labeled_columns(name: str, values: Mapping[str, float]) -> list[Column]:
    """Return one sample for each of `values`, whose key is the value of the label `name`."""
    return [Column(format_label_sets(**{name: values}), list(values.values()))]


def build_scalar_columns(value: float | None) -> list[Column]:
    """Return one sample without labels, or none if `value` is None."""
    return [Column(np.array([b""], dtype=object), np.array([value], dtype=np.float64))]


def render_exposition(metrics: Iterable[Metric]) -> Iterator[bytes]:
    """Yield `metrics` in the text format."""
    for name, help_text, columns in metrics:
        kind = _TYPES_BY_SUFFIX.get(name.rpartition("_")[2], "gauge")
        yield f"# HELP {name} {help_text}\n# TYPE {name} {kind}\n".encode()
        for column in columns:
            yield _render_samples(name.encode(), column)


def _render_samples(name: bytes, column: Column) -> bytes:
    values = np.asarray(column.values, dtype=np.float64)
    present = np.isfinite(values)
    labels = column.labels[present].tolist()
    if not labels:
        return b""
    opening, closing = (b"{", column.shared.encode() + b"} ") if labels[0] else (b"", b" ")
    parts = [b"\n" + name + opening, b"", closing, b""] * len(labels)
    parts[0] = name + opening
    parts[1::4] = labels
    # The shortest digits that read back exactly, as from `repr`, but ten times as fast.
    parts[3::4] = msgspec.json.encode(values[present].tolist())[1:-1].split(b",")
    parts.append(b"\n")
    return b"".join(parts)


def _escape_label_value(text: str) -> str:
    return text.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n")
