"""The card's text about the live model: its stages, its search and its inputs."""

from typing import Final

from streamer.audit.card import Card
from streamer.audit.formatting import format_list, format_shape
from streamer.core.formatting import format_count, format_number

STAGE_LABELS: Final = {"conv": "the convolution", "lstm": "the LSTM"}


def describe_live_model(live: Card) -> str:
    """Return the finding for `live`, the card's entry of that name."""
    *stages, output = live["stages"]
    parts = [*map(_describe_stage, stages), f"the output has dW/W {output['update_ratio']:.3%}"]
    sentences = [f"After the last row, {'; '.join(parts)}."]
    if search := live["search"]:
        best_dense = min((e for e in search if not e["front_end"]), key=lambda e: e["mae"])
        listed = search[0], best_dense, *(entry for entry in search if entry["front_end"])
        errors = {_format_candidate(entry): format_number(entry["mae"]) for entry in listed}
        sentences.append(
            f"Of {len(search)} candidates it uses {_format_candidate(live)}, since a candidate "
            "replaces the reference network's widths only for a clear gain. Errors before the "
            f"held-out rows: {', '.join(f'{mae} with {name}' for name, mae in errors.items())}."
        )
    used = [f"{name} {format_number(e)}" for name, e in live["importance"].items() if e > 0]
    if used:
        sentences.append(f"Recent error added by permuting an input: {format_list(used)}.")
    if live["mae_without_inputs"] is not None:
        sentences.append(
            "It also reads the target's past. With that alone, its error is "
            f"{format_number(live['mae_without_inputs'])}."
        )
    return " ".join(sentences)


def _describe_stage(stage: Card) -> str:
    label = STAGE_LABELS.get(stage["name"], f"layer {stage['name']}")
    return (
        f"{label} has {format_count(stage['width'], 'unit')}, {stage['saturation']:.0%} saturated, "
        f"and dW/W {stage['update_ratio']:.3%}"
    )


def _format_candidate(entry: Card) -> str:
    if entry["front_end"]:
        return f"the {entry['front_end']} front end"
    return f"widths {format_shape(entry['hidden'])}" if entry["hidden"] else "no hidden layer"
