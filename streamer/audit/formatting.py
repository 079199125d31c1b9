"""Shapes, lists and names as the card's text shows them."""

from collections.abc import Iterable
from typing import Any, Final

from streamer.audit.card import Card

MAX_LISTED: Final = 6


def format_shape(shape: Iterable[int]) -> str:
    """Join the layer widths of `shape` with hyphens."""
    return "-".join(map(str, shape))


def get_mean_label(card: Card) -> str:
    """Return the name of the constant baseline of `card`."""
    return "the commonest class" if card["labels"] else "the mean"


def get_best_label(card: Card) -> str:
    """Return the name of the best simple rule of `card`."""
    return f"the best simple rule ({card['best_baseline'].replace('_', '-')})"


def format_list(items: Iterable[str]) -> str:
    """Join the first MAX_LISTED of `items`, and count the rest."""
    names = list(items)
    rest = f" and {len(names) - MAX_LISTED} more" if len(names) > MAX_LISTED else ""
    return ", ".join(names[:MAX_LISTED]) + rest


def get_baselines(card: Card, scores: Card) -> dict[str, Any]:
    """Return the baselines in `scores`, a part of `card`, by their names in its text."""
    return {
        "no-change": scores["baselines"]["no_change"],
        get_mean_label(card): scores["baselines"]["mean"],
        get_best_label(card): scores["baselines"]["best"],
    }
