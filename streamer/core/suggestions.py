"""Suggestions for a mistyped name."""

import difflib
from collections.abc import Iterable

MAX_LISTED = 30


def find_similar_names(name: str, known: Iterable[str], cutoff: float = 0.6) -> list[str]:
    """Return up to five `known` names that contain `name` or are similar to it, best first.

    Letter case is ignored. `cutoff` is the minimum similarity, from 0 to 1.
    """
    folded_name = name.casefold()
    folded = {candidate.casefold(): candidate for candidate in known}
    similar = difflib.get_close_matches(folded_name, folded, cutoff=cutoff)
    containing = [
        candidate for candidate in folded if len(folded_name) > 1 and folded_name in candidate
    ]
    return [folded[candidate] for candidate in dict.fromkeys(similar + containing)][:5]


def suggest_names(name: str, known: Iterable[str]) -> str:
    """Return a sentence that lists the `known` names similar to `name`, or else all of them."""
    names = list(known)
    if similar := find_similar_names(name, names):
        return f"Did you mean {' or '.join(map(repr, similar))}?"
    remainder = f" and {len(names) - MAX_LISTED} more" if len(names) > MAX_LISTED else ""
    return f"Choose from {', '.join(map(repr, names[:MAX_LISTED]))}{remainder}."
