"""A snapshot as Home Assistant's entities: a device for each stream, with its sensors."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import lru_cache
from importlib.metadata import version
from typing import Any, Final, NamedTuple

import msgspec
import numpy as np

from engine import PREDICTORS
from streamer.config.horizons import NamedHorizon
from streamer.core.object_ids import build_object_id
from streamer.core.timestamps import format_time
from streamer.pipeline.events import VERDICTS
from streamer.reporting.conditions import list_concerns
from streamer.reporting.snapshot import Fault, ModelsSnapshot, Snapshot

NODE_ID: Final = "streamer"
_MAX_TEXT_LENGTH: Final = 255
"""Home Assistant's limit for a state."""
_SIGNIFICANT_DIGITS: Final = 7
_MIN_WORSE_RELATIVE_MAE: Final = 1.05
"""As in the alert StreamerWorseThanNoChange."""
_CHALLENGER: Final = PREDICTORS.index("challenger")


class Entity(NamedTuple):
    config_topic: str
    config: bytes
    state_topic: str


class EntityRenderer:
    def __init__(self, discovery_prefix: str, prefix: str, availability_topic: str) -> None:
        """Configs go under `discovery_prefix`, and states under `prefix`, that of --publish."""
        self._discovery_prefix, self._prefix = discovery_prefix, prefix
        self._availability_topic = availability_topic
        self._origin = {"name": "Streamer", "sw_version": version("prequential-streamer")}
        self._get_forecast_entity = lru_cache(1 << 14)(self._build_forecast_entity)
        self._get_problem_entity = lru_cache(1 << 14)(self._build_problem_entity)

    def render_messages(
        self, snapshot: Snapshot, now: float, is_selected: Callable[[str], bool]
    ) -> dict[str, bytes]:
        """Return, by topic, the messages for the streams of `snapshot` that `is_selected` accepts.

        `now` is the time at which silence is judged.
        """
        messages = {}
        forecasts = self._generate_forecasts(snapshot.models, is_selected)
        problems = self._generate_problems(snapshot, now, is_selected)
        for entity, state, attributes in (*forecasts, *problems):
            messages[entity.config_topic] = entity.config
            document = {"state": state, "attributes": attributes}
            messages[entity.state_topic] = msgspec.json.encode(document)
        return messages

    def _generate_forecasts(
        self, models: ModelsSnapshot, is_selected: Callable[[str], bool]
    ) -> Iterator[tuple[Entity, Any, dict[str, Any]]]:
        has_own_model = np.isnan(models.metrics["error_sum"][:, _CHALLENGER])
        for row in np.flatnonzero(has_own_model).tolist():
            stream, target, horizon = models.streams[row], models.targets[row], models.horizons[row]
            if horizon == 0 or not is_selected(stream):
                continue
            labels, metrics = models.classes[row], models.metrics[row]
            prediction, time = float(metrics["next_prediction"]), float(metrics["next_time"])
            attributes: dict[str, Any] = {"stream": stream, "target": target, "horizon": horizon}
            attributes["time"] = format_time(time)
            attributes["verdict"] = VERDICTS[int(metrics["verdict"][2])]
            for name in ("probability",) if labels else ("lower", "upper"):
                attributes[name] = _round_number(metrics[f"next_{name}"])
            state: Any = _round_number(prediction)
            if labels and state is not None:
                state = labels[int(prediction)][:_MAX_TEXT_LENGTH]
            names_horizon = horizon != 1 or bool(models.has_several_horizons[row])
            entity = self._get_forecast_entity(stream, target, horizon, names_horizon, not labels)
            yield entity, state, attributes

    def _generate_problems(
        self, snapshot: Snapshot, now: float, is_selected: Callable[[str], bool]
    ) -> Iterator[tuple[Entity, Any, dict[str, Any]]]:
        """Problems are what raises a warning in the alert rules. Other faults are only listed."""
        models = snapshot.models
        targets: defaultdict[str, set[str]] = defaultdict(set)
        problems: defaultdict[str, list[str]] = defaultdict(list)
        is_accurate = (models.metrics["relative_mae"] <= _MIN_WORSE_RELATIVE_MAE).tolist()
        for row, concerns in enumerate(list_concerns(models, now)):
            stream, target = models.streams[row], models.targets[row]
            targets[stream].add(target)
            for concern in concerns:
                if concern == "silent":
                    problems[stream].append(concern)
                elif concern == "no_readings" or (concern == "worse" and not is_accurate[row]):
                    problems[stream].append(f"{concern}: {target}")
        streams = {*targets, *snapshot.faults, *(stream for stream, _ in snapshot.pending_counts)}
        for stream in filter(is_selected, sorted(streams)):
            attributes: dict[str, Any] = {"stream": stream, "problems": [], "other_conditions": []}
            attributes["problems"] += dict.fromkeys(problems[stream])
            for fault in snapshot.faults.get(stream, ()):
                key = "problems" if _is_problem(fault, targets[stream]) else "other_conditions"
                attributes[key].append(f"{fault.kind}: {fault.field}")
            yield (
                self._get_problem_entity(stream),
                "ON" if attributes["problems"] else "OFF",
                attributes,
            )

    def _build_forecast_entity(
        self, stream: str, target: str, horizon: NamedHorizon, names_horizon: bool, is_number: bool
    ) -> Entity:
        words = [] if target == "value" else [target]
        id_name = " ".join([stream, *words, "" if horizon == 1 else str(horizon)])
        object_id = build_object_id("forecast", id_name, self._prefix, stream, target, horizon)
        name = f"{target} forecast" if words else "Forecast"
        options = {"name": f"{name} +{horizon}" if names_horizon else name}
        options["icon"] = "mdi:chart-timeline-variant"
        if is_number:  # Without a state class or a unit, Home Assistant draws no line chart.
            options["state_class"] = "measurement"
        return self._build_entity("sensor", object_id, stream, options)

    def _build_problem_entity(self, stream: str) -> Entity:
        object_id = build_object_id("problem", stream, self._prefix, stream)
        options = {"name": "Problem", "device_class": "problem"}
        return self._build_entity("binary_sensor", object_id, stream, options)

    def _build_entity(
        self, component: str, object_id: str, stream: str, options: dict[str, str]
    ) -> Entity:
        state_topic = f"{self._prefix}/state/{object_id}"
        config = options | {
            "unique_id": object_id,
            "default_entity_id": f"{component}.{object_id}",
            "state_topic": state_topic,
            "value_template": "{{ value_json.state }}",
            "json_attributes_topic": state_topic,
            "json_attributes_template": "{{ value_json.attributes | tojson }}",
            "availability_topic": self._availability_topic,
            "device": {
                "identifiers": [build_object_id("device", stream, self._prefix, stream)],
                "name": stream[:_MAX_TEXT_LENGTH],
                "manufacturer": "Streamer",
            },
            "origin": self._origin,
        }
        config_topic = f"{self._discovery_prefix}/{component}/{NODE_ID}/{object_id}/config"
        return Entity(config_topic, msgspec.json.encode(config), state_topic)


def _is_problem(fault: Fault, targets: set[str]) -> bool:
    if fault.kind == "bias":  # The field is the target for the built-in model, which adapts.
        return fault.field not in targets
    return fault.kind in ("missing", "stuck", "prediction_drift") and not fault.at_range_limit


def _round_number(value: float) -> float | None:
    return float(f"{value:.{_SIGNIFICANT_DIGITS}g}") if math.isfinite(value) else None
