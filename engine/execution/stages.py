"""The stages and layers of one model's network, as plain lists and numbers for display."""

from typing import Any

from engine.execution.model import Model
from engine.jit.decorators import Records
from engine.limits import STAGE_NAMES
from engine.network.saturation import SATURATION_THRESHOLD, WINDOW_SIZE


def list_stages(model: Model) -> list[dict[str, Any]]:
    """Return the front end's stages, the hidden layers and the output layer of `model`.

    Each has the `name` of its `layer` label in the metrics.
    """
    return [
        {key: value for key, value in stage.items() if key != "units"}
        for stage in describe_stages(model)
    ]


def describe_stages(model: Model) -> list[dict[str, Any]]:
    """Like `list_stages` on `model`, with the `units` of each stage."""
    arrays, stages = model.arrays, []
    is_measured = arrays["training"][0]["steps"] >= WINDOW_SIZE

    def add_stage(name: str, width: int, update_ratio: float, records: Records) -> None:
        units = _describe_units(records, is_measured)
        saturation = sum(unit["saturated"] for unit in units) / len(units) if units else None
        stage = {"name": name, "width": width, "update_ratio": update_ratio}
        stages.append(stage | {"saturation": saturation, "units": units})

    for front_end in arrays["front_end"]:
        plan, units = front_end["plan"], front_end["monitors"]["units"]
        ratios = plan["stages"]["update_ratio"].tolist()
        for index, width in enumerate(plan["unit_counts"].tolist()):
            if width:
                add_stage(STAGE_NAMES[index], width, ratios[index], units[index, :width])
    offset, layers = 0, arrays["layers"][["width", "update_ratio"]].tolist()
    for number, (width, ratio) in enumerate(layers, 1):
        name = "output" if number == len(layers) else str(number)
        add_stage(name, width, ratio, arrays["units"][offset : offset + width])
        offset += width
    return stages


def _describe_units(units: Records, is_measured: bool) -> list[dict[str, Any]]:
    rows = units[["slope", "reinitialization_count", "is_dead"]].tolist()
    return [
        {
            "saturation": 1 - min(slope, 1.0) if is_measured else 0.0,
            "saturated": bool(is_measured and slope < SATURATION_THRESHOLD),
            "dead": is_dead,
            "redraws": reinitialization_count,
        }
        for slope, reinitialization_count, is_dead in rows
    ]
