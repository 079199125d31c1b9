"""The series of challengers and slices. docs/reference/metrics.md is the reference."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, Final

import numpy as np
from numpy.typing import NDArray

from streamer.challengers.protocol import FAILURE_REASONS
from streamer.pipeline.events import VERDICTS
from streamer.reporting.comparisons import ComparisonFigures
from streamer.reporting.exposition import Column, Metric, format_label_sets
from streamer.streams.comparison.figures import Figures

type Sample = tuple[str, str, float | None]
"""A metric's name, its further labels such as `,layer="1"`, and the value."""

_HELP_TEXTS: Final = {
    "streamer_challenger_verdict": "1 better than the other predictor, 0 undecided, -1 worse.",
    "streamer_challenger_scored_cases_total": "Cases that it and the champion both predicted.",
    "streamer_challenger_missing_predictions_total": "Cases that only the champion predicted.",
    "streamer_challenger_absolute_error_total": "Absolute error summed over its scored cases.",
    "streamer_challenger_relative_mae": "Recent MAE of the challenger over that of the champion.",
    "streamer_challenger_failures_total": "Calls to a Python challenger that failed.",
    "streamer_slice_scored_cases_total": "Scored cases with this value of the field.",
    "streamer_slice_absolute_error_total": "Absolute error summed over the slice's cases.",
    "streamer_slice_error_sum": "Prediction minus actual, summed over the slice's cases.",
    "streamer_slice_squared_error_total": "Squared error, summed over the slice's cases.",
    "streamer_slice_drift_events_total": "Times that the slice's error has risen alone.",
    "streamer_slice_fault": "1 while the condition holds. Absent otherwise.",
}
_VERDICT_CODES: Final = {verdict: code for code, verdict in VERDICTS.items()}


class ComparisonMetrics:
    def __init__(
        self, comparisons: Sequence[ComparisonFigures | None], labels: NDArray[Any]
    ) -> None:
        """Each of `comparisons` is that of the model whose label set is in `labels`."""
        self._samples: dict[str, list[tuple[bytes, float | None]]] = defaultdict(list)
        for figures, model_labels in zip(comparisons, labels, strict=True):
            for model in figures.models if figures else ():
                self._add_samples(model_labels, {"model": model["name"]}, _list_challenger(model))
            for entry in figures.slices if figures else ():
                own = {"slice": entry["field"], "value": entry["value"] or ""}
                self._add_samples(model_labels, own, _list_slice(entry))

    def _add_samples(self, labels: bytes, own: dict[str, str], samples: Iterator[Sample]) -> None:
        prefix = labels + b"," + format_label_sets(**{k: [v] for k, v in own.items()})[0]
        for name, further_labels, value in samples:
            self._samples[name].append((prefix + further_labels.encode(), value))

    def get_columns(self, name: str) -> list[Column]:
        """Return the samples of the metric `name`, which may also be one of the built-in model."""
        if name not in self._samples:
            return []
        labels, values = zip(*self._samples[name], strict=True)
        return [Column(np.array(labels, object), np.array(values, np.float64))]

    def __iter__(self) -> Iterator[Metric]:
        """Yield the metrics that only challengers and slices have, if they have samples."""
        for name, help_text in _HELP_TEXTS.items():
            if columns := self.get_columns(name):
                yield Metric(name, help_text, columns)


def _list_challenger(model: Figures) -> Iterator[Sample]:
    for against, key in ("champion", "verdict_vs_champion"), ("no_change", "verdict"):
        yield "streamer_challenger_verdict", f',against="{against}"', _VERDICT_CODES[model[key]]
    yield "streamer_challenger_scored_cases_total", "", model["scored"]
    yield "streamer_challenger_missing_predictions_total", "", model["missing"]
    for predictor, key in (
        ("challenger", "own"),
        ("champion", "champion"),
        ("no_change", "baseline"),
    ):
        label = f',predictor="{predictor}"'
        yield "streamer_challenger_absolute_error_total", label, model["totals"][key]
    yield "streamer_challenger_relative_mae", "", model["recent_mae_vs_champion"]
    for reason in FAILURE_REASONS if "failures" in model else ():
        count = model["failures"].get(reason, 0)
        yield "streamer_challenger_failures_total", f',reason="{reason}"', count
    for number, layer in enumerate(model.get("layers", ()), 1):
        yield "streamer_layer_saturation_ratio", f',layer="{number}"', layer["saturation"]
        yield "streamer_layer_dead_nodes", f',layer="{number}"', layer["dead"]
    yield "streamer_node_reinits_total", "", model.get("reinits")


def _list_slice(entry: Figures) -> Iterator[Sample]:
    totals = entry["totals"]
    yield "streamer_slice_scored_cases_total", "", entry["scored"]
    for predictor, key in ("model", "own"), ("no_change", "baseline"):
        yield "streamer_slice_absolute_error_total", f',predictor="{predictor}"', totals[key]
    if "bias" in entry:
        yield "streamer_slice_error_sum", "", totals["signed"]
        yield "streamer_slice_squared_error_total", "", totals["squared"]
    yield "streamer_slice_drift_events_total", "", entry["drifts"]
    for kind in entry["faults"]:
        yield "streamer_slice_fault", f',kind="{kind}"', 1
