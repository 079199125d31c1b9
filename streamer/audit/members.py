"""`--ensemble`: a count, or a list of shapes and saved models."""

import re

from engine.audit import Shape
from engine.limits import MAX_HIDDEN_LAYERS, MAX_MEMBERS, MAX_WIDTH
from streamer.core.errors import InputError
from streamer.streams.saved_model import read_saved_model


def parse_members(text: str) -> tuple[Shape | None, ...]:
    """Parse the --ensemble value `text` into each member's hidden layer widths.

    None means the selected shape. The data determines the input and output widths.

    >>> parse_members("6-5-1,6-1")
    ((5,), ())
    """
    parts = [part.strip() for part in text.split(",")]
    is_count = re.fullmatch(r"\d{1,9}", text, re.ASCII)
    count = int(text) if is_count else len(parts)
    if count == 1 or count > MAX_MEMBERS:
        raise InputError(f"--ensemble takes 2 to {MAX_MEMBERS} members, or 0 for none.")
    return (None,) * count if is_count else tuple(map(_parse_hidden_layers, parts))


def _parse_hidden_layers(member: str) -> Shape:
    if not re.fullmatch(r"\d{1,9}(-\d{1,9})+", member, re.ASCII):
        return read_saved_model(member).network.shape[1:-1]
    hidden = tuple(map(int, member.split("-")[1:-1]))
    if len(hidden) > MAX_HIDDEN_LAYERS or not all(1 <= width <= MAX_WIDTH for width in hidden):
        raise InputError(
            f"--ensemble: {member} must have at most {MAX_HIDDEN_LAYERS} hidden layers, "
            f"of 1 to {MAX_WIDTH} nodes."
        )
    return hidden
