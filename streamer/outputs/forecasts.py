"""Forecasts as `--publish` sends them, each before its case arrives."""

from typing import Any

import numpy as np

from streamer.core.timestamps import format_time
from streamer.pipeline.events import get_finite
from streamer.pipeline.results import SCORE_DIGITS, ResultBatch

_FIELDS = ("case", "time", "prediction", "lower", "upper", "probability")


def build_forecasts(results: ResultBatch) -> list[dict[str, Any]]:
    """Return the forecasts in `results`. One that waits for a label has an id but no case.

    With several horizons, a forecast is that of the first, and its `path` holds them all.
    """
    forecasts: list[dict[str, Any]] = []
    outcomes, path_position = results.outcomes, -1
    ids = dict(zip(np.flatnonzero(outcomes["case"] < 0).tolist(), results.issued_ids, strict=True))
    rows = zip(*(outcomes[f"next_{name}"].tolist() for name in _FIELDS), strict=True)
    scores = results.anomaly_scores.round(SCORE_DIGITS).tolist()
    positions = outcomes["position"].tolist()
    for index, (case, time, prediction, lower, upper, probability) in enumerate(rows):
        if prediction != prediction:
            continue
        model = results.target_models[index]
        point: dict[str, Any] = {"id": ids[index]} if index in ids else {}
        if model.has_several_horizons or model.model.config.duration:
            point["horizon"] = model.horizon
        if index not in ids:
            point |= {"case": None if case < 0 else case, "time": format_time(time)}
        if model.labels is None:
            values = {"prediction": prediction, "lower": lower, "upper": upper}
        else:
            values = {"prediction": model.labels[int(prediction)], "probability": probability}
        point |= {name: value if value == value else None for name, value in values.items()}
        if positions[index] != path_position:
            path_position = positions[index]
            forecasts.append({"stream": model.stream.name, "target": model.target} | point)
            if index not in ids:
                forecasts[-1]["anomaly_score"] = get_finite(scores[index])
        if model.has_several_horizons:
            forecasts[-1].setdefault("path", []).append(point)
    return forecasts
