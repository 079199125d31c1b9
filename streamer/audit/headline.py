"""The card's first sentence."""

from streamer.audit.card import Card
from streamer.audit.formatting import format_list, get_baselines, get_best_label, get_mean_label


def describe_verdict(card: Card) -> str:
    """Return the verdict of `card` as a headline, a colon and the reason."""
    target = format_list(card["targets"])
    baseline_names, best_rule = f"no-change, {get_mean_label(card)}", get_best_label(card)
    if card["verdict_vs_best"] == "better":
        return (
            f"Signal: {target} can be predicted better than by {baseline_names}, "
            f"{best_rule} or chance."
        )
    if not card["signal"]:
        return f"No signal found: {_explain_no_signal(card, target)}"
    if card["reference"]["baselines"]["best"]["beaten"]:
        return (
            f"Signal, not yet learned: a network trained for many passes predicts {target} better "
            f"than any baseline, but after one pass the live model {_describe_failure(card, card)}."
        )
    return (
        f"No better than a simple rule: {target} can be predicted better than by {baseline_names} "
        f"and chance, but the live model {_describe_failure(card, card)}."
    )


def _describe_failure(card: Card, scores: Card) -> str:
    if scores["ignored_classes"]:
        return f"hardly ever recognises {format_list(scores['ignored_classes'])}"
    unbeaten = [name for name, entry in get_baselines(card, scores).items() if not entry["beaten"]]
    return f"has no clear gain over {' or '.join(unbeaten)}"


def _explain_no_signal(card: Card, target: str) -> str:
    if card["constant"]:
        return f"{target} never changes."
    if not card["gate"]["passed"]:
        reason = (
            f"the model does not stand out from those trained on shuffled values of {target}, "
            "so the gate failed."
        )
    elif not card["control"]["passed"]:
        reason = (
            "the negative control failed, since on the held-out rows the same network did as well "
            f"on shuffled values of {target}."
        )
    else:
        reason = f"the reference network for {target} {_describe_failure(card, card['reference'])}."
    without_inputs = card["live"]["mae_without_inputs"]
    if card["horizon"] == 0 and min(card["baseline_mae"], without_inputs) < 0.8 * card["mean_mae"]:
        reason += " The target is autocorrelated: try --horizon 1, which asks about its past."
    return reason
