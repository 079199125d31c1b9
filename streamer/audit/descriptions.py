"""The card's text: a verdict, then each check's finding and limitation."""

from collections.abc import Iterator
from typing import Any, Final, Literal, TypedDict

from engine.audit import LEAK_PERCENT, MIN_RECALL
from streamer.audit.card import Card
from streamer.audit.formatting import format_list, format_shape, get_baselines
from streamer.audit.headline import describe_verdict
from streamer.audit.live_finding import describe_live_model
from streamer.core.formatting import format_count, format_number
from streamer.core.rejections import REMEDIES

Status = Literal["pass", "fail", "warning", "note"]

CAUTION: Final = (
    "No check establishes future performance, and none can see rows that were selected, revised "
    "or computed with hindsight."
)
LIMITS: Final = {
    "Scaling": "Columns that are nearly, but not exactly, the same after scaling pass unnoticed.",
    "Baselines": "A gain is information that the baselines lack. It need not be worth acting on.",
    "Live model": "It has seen each row once, so on a short file it may still be improving.",
    "Reference network": "It is not the model that runs. The checks below use it, apart from "
    "Classes and Mutual information.",
    "Negative control": "Failing is conclusive. Passing is not: noise passes half the time.",
    "Gate": "It sees only what these networks learn in a short run, so failing does not prove "
    "that nothing is there. Passing does not show a cause.",
    "Classes": "The floor only rules out a model that ignores a class.",
    "Leak indicator": "A small gap rules out one leak only. An input computed from the future "
    "looks like signal in both splits.",
    "Shape search": "Another kind of model may do better than any of these.",
    "Importance": "It shows what the model used, not what causes what. Redundant inputs "
    "share their importance.",
    "Ensemble": "Stable is not correct: networks trained on noise agree too.",
    "Mutual information": "It takes one input at a time, and a shared trend inflates it.",
    "Training": "Smooth training says nothing about how much there is to learn.",
}


class Check(TypedDict):
    """One check's entry in the card. The keys are card JSON keys."""

    name: str
    status: Status
    finding: str
    limit: str


def add_descriptions(card: Card) -> Card:
    """Return `card` with its verdict, question, notices and checks added.

    The scaling check is first, because collapsed inputs affect the later scores.
    """
    findings = {
        "Scaling": _describe_scaling(card),
        "Baselines": _describe_baselines(card, card, "The live model"),
        "Live model": ("note", describe_live_model(card["live"])),
        "Reference network": _describe_baselines(
            card, card["reference"], "Trained for many passes on the file's columns, it"
        ),
        "Negative control": _describe_control(card["control"]),
        "Gate": _describe_permutation_test(card),
        "Classes": card["classes"] and _describe_classes(card),
        "Leak indicator": card["leak"] and _describe_leakage(card["leak"]),
        "Shape search": _describe_search(card),
        "Importance": _describe_importance(card["importance"]),
        "Ensemble": card["ensemble"] and _describe_ensemble(card["ensemble"]),
        "Mutual information": _describe_information(card["information"]),
        "Training": _describe_training(card),
    }
    checks = [
        Check(name=name, status=result[0], finding=result[1], limit=LIMITS[name])
        for name, result in findings.items()
        if result
    ]
    header = {
        "signal": card["signal"],
        "verdict": describe_verdict(card),
        "question": _describe_task(card),
    }
    notices = [*card["notices"], *_describe_exclusions(card)]
    return header | card | {"notices": notices, "checks": checks, "caution": CAUTION}


def _describe_exclusions(card: Card) -> Iterator[str]:
    if count := card["rows_without_target"]:
        targets = format_list(card["targets"])
        yield f"Left out {format_count(count, 'row')} with no reading of {targets}."
    if card["unused"]:
        yield (
            f"Not used as inputs: {format_list(card['unused'])}. "
            "An input needs numeric values, or text values and its name in --inputs."
        )
    if gaps := card["input_gaps"]:
        by_count = sorted(gaps, key=lambda name: -gaps[name])
        counts = format_list(f"{gaps[name]:,} in {name}" for name in by_count)
        yield f"Gaps in inputs, which the reference network fills with their means: {counts}."
    for reason, count in card["rejected"].items():
        yield f"Rejected {count:,} as {reason}. {REMEDIES.get(reason, '')}"


def _describe_task(card: Card) -> str:
    horizon = card["horizon"]
    source = f"what was known {format_count(horizon, 'row')} earlier" if horizon else "the same row"
    return (
        f"{card['stream']}, {card['rows']:,} rows: {format_list(card['targets'])} from {source} "
        f"({format_count(len(card['inputs']), 'input')}: {format_list(card['inputs'])})."
    )


def _describe_scaling(card: Card) -> tuple[Status, str]:
    if not card["collapsed"]:
        return "pass", "No input collapses onto another when scaled."
    onto = card["collapsed_onto"]
    groups = [
        f"{format_list(name for name in onto if onto[name] == first)} collapsed onto {first}"
        for first in dict.fromkeys(onto.values())
    ]
    inputs = len(card["inputs"])
    return "warning", (
        f"Scaled each by its own range, {'; '.join(groups)}. The reference network has "
        f"{format_count(inputs - len(onto), 'distinct input')}, not {inputs}. "
        "If they are one quantity, give --shared-scale."
    )


def _describe_baselines(card: Card, scores: Card, subject: str) -> tuple[Status, str]:
    baselines = get_baselines(card, scores)
    comparisons = [
        f"{name} {format_number(entry['mae'])} ({_describe_gain(scores['mae'], entry)})"
        for name, entry in baselines.items()
    ]
    finding = (
        f"{subject} has {'an error rate' if card['labels'] else 'an MAE'} of "
        f"{format_number(scores['mae'])} on the last {format_count(card['scored'], 'row')}, "
        f"against {', '.join(comparisons[:-1])} and {comparisons[-1]}."
    )
    if len(card["targets"]) > 1:
        errors = ", ".join(
            f"{name} {format_number(mae)}" for name, mae in scores["mae_by_target"].items()
        )
        finding += f" Each is a mean over the targets. Its MAE by target: {errors}."
    return _get_status(all(entry["beaten"] for entry in baselines.values())), finding


def _describe_gain(mae: float, baseline: dict[str, Any]) -> str:
    if not mae < baseline["mae"]:
        return "not beaten"
    gain = f"{1 - mae / baseline['mae']:.1%}"
    return f"beaten by {gain}" if baseline["beaten"] else f"a gain of {gain}, which may be chance"


def _describe_control(control: dict[str, Any]) -> tuple[Status, str]:
    return _get_status(control["passed"]), (
        f"Loss {format_number(control['loss'])} on the real targets, and "
        f"{format_number(control['shuffled_loss'])} for the same network on shuffled targets."
    )


def _describe_permutation_test(card: Card) -> tuple[Status, str]:
    gate = card["gate"]
    exceedance_count = sum(loss <= gate["loss"] for loss in gate["shuffled_losses"])
    return _get_status(gate["passed"]), (
        f"p = {gate['p_value']:.2f}: {exceedance_count or 'none'} of "
        f"{len(gate['shuffled_losses'])} shuffles "
        f"did as well as the real rows, each with its best of "
        f"{format_count(len(card['shapes']), 'shape')} on {gate['rows']:,} rows."
    )


def _describe_classes(card: Card) -> tuple[Status, str]:
    seen = {label: entry for label, entry in card["classes"].items() if entry["cases"]}
    by_recall = sorted(seen, key=lambda label: seen[label]["recall"])
    recalls = (
        f"{name}: {seen[name]['recall']:.0%} of {seen[name]['cases']:,}" for name in by_recall
    )
    finding = f"Recall of {format_list(recalls)}. The floor is {MIN_RECALL:.0%}."
    return _get_status(not card["ignored_classes"]), finding


def _describe_leakage(leak: dict[str, Any]) -> tuple[Status, str]:
    gap = leak["gap_percent"]
    finding = (
        f"A sigmoid network has an error of {format_number(leak['walk_forward_mae'])} "
        "on later rows, and of "
        f"{format_number(leak['interleaved_mae'])} on rows between those that it trained on: "
    )
    if leak["found"] and leak["may_be_luck"]:
        return "warning", finding + f"a gap of {gap:,.0f}%, which on so few rows may be chance."
    if leak["found"]:
        return "warning", finding + (
            f"a gap of {gap:,.0f}%. A shuffled split would understate the error on this file. "
            "The scores above do not use one."
        )
    small = f"a gap of {gap:.0f}%. Only one above {LEAK_PERCENT:.0f}% counts."
    return "pass", finding + (small if gap > 0 else "no gap.")


def _describe_search(card: Card) -> tuple[Status, str]:
    shape = card["reference"]["shape"]
    chosen = next(entry for entry in card["shapes"] if entry["shape"] == shape)
    first, weights = card["shapes"][0], chosen["weights"]
    finding = f"{format_shape(shape)}, with {weights:,} weights, "
    if weights > card["budget"]:
        return "warning", finding + f"is over the budget of {card['budget']:,}."
    if len(card["shapes"]) == 1:
        return "note", finding + f"was the only shape tried. The budget is {card['budget']:,}."
    finding += f"was the best of {len(card['shapes'])} within the budget of {card['budget']:,}."
    if first["loss"] <= 1.05 * chosen["loss"]:
        finding += " Hidden layers give no clear gain: a linear model does as well."
    return "note", finding


def _describe_importance(importance: dict[str, float]) -> tuple[Status, str]:
    used = [f"{name} {format_number(added)}" for name, added in importance.items() if added > 0]
    if not used:
        return "note", "Permuting any one input adds no error."
    return "note", f"Scaled error added by permuting an input: {format_list(used)}."


def _describe_ensemble(ensemble: dict[str, Any]) -> tuple[Status, str]:
    members = [
        f"{format_shape(entry['shape'])} {format_number(entry['mae'])}"
        for entry in ensemble["members"]
    ]
    finding = (
        f"On the last fold, {len(members)} networks spread by {format_number(ensemble['spread'])}. "
        f"Their errors: {', '.join(members)}."
    )
    if ensemble["comparable"]:
        return "note", finding
    return "warning", finding + (
        " They are not comparable: some fit worse, so their spread says little about the data."
    )


def _describe_information(information: dict[str, Any]) -> tuple[Status, str]:
    above = []
    for name, entry in sorted(information.items(), key=lambda pair: -max(pair[1]["by_lag"])):
        # The maximum over many lags is biased upward, so it must exceed the floor by a margin.
        lag = entry["by_lag"].index(peak := max(entry["by_lag"]))
        if peak > 1.5 * max(entry["floor"], entry["bits"]):
            above.append(f"{name} {peak:.2f} at lag {lag} (floor {entry['floor']:.2f})")
        elif entry["bits"] > entry["floor"]:
            above.append(f"{name} {entry['bits']:.2f} (floor {entry['floor']:.2f})")
    if not above:
        return "note", "No input rises above its noise floor."
    return "note", f"Bits above the noise floor: {format_list(above)}."


def _describe_training(card: Card) -> tuple[Status, str]:
    training = card["training"]
    ratios = ", ".join(f"{ratio or 0:.3%}" for ratio in training["update_ratios"])
    capped = f", cut to {card['passes']:,} for its size" * (card["passes"] < card["iterations"])
    return "note", (
        f"The last fold kept pass {training['best_pass']:,} of {training['passes']:,} "
        f"({card['iterations']:,} iterations allowed{capped}), after "
        f"{format_count(training['restores'], 'restore')} and "
        f"{format_count(training['boosts'], 'boost')}. "
        f"dW/W by layer: {ratios}."
    )


def _get_status(passed: bool) -> Status:
    return "pass" if passed else "fail"
