"""JSON that is not one record a line: an array, or objects spread over several lines."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import islice

from streamer.core.errors import InputError

LENIENT_DECODER = json.JSONDecoder(strict=False)
"""Unlike msgspec, it accepts NaN, and the control characters that Mosquitto leaves unescaped."""
MAX_ITEM_CHARACTERS = 16 << 20
_LINES_PER_READ = 4096
_BETWEEN_ITEMS = re.compile(r"(?:[\s,]+|(?:```|//|#).*)*+")


def split_json_items(lines: Iterable[str]) -> Iterator[str]:
    """Yield the text of each top-level object in `lines`, and of each top-level array item."""
    lines = iter(lines)
    text, offset, lines_before, in_array = "", 0, 0, False
    while True:
        offset = _BETWEEN_ITEMS.match(text, offset).end()  # type: ignore[union-attr]
        if text.startswith("]" if in_array else "[", offset):
            offset, in_array = offset + 1, not in_array
            continue
        try:
            end = LENIENT_DECODER.raw_decode(text, offset)[1]
        except RecursionError:
            raise InputError("it is JSON that is nested too deeply.") from None
        except ValueError as error:  # Most often, the item continues in later lines.
            is_within_limit = len(text) - offset < MAX_ITEM_CHARACTERS
            next_text = "".join(islice(lines, _LINES_PER_READ)) if is_within_limit else ""
            if not next_text and offset == len(text):
                return
            if not next_text:
                line_number = lines_before + getattr(error, "lineno", 1)
                cause = getattr(error, "msg", error)
                size_hint = "" if is_within_limit else ", or a record is over 16 MB"
                raise InputError(
                    f"line {line_number}: it is not valid JSON ({cause}){size_hint}."
                ) from None
            lines_before += text.count("\n", 0, offset)
            text, offset = text[offset:] + next_text, 0
        else:
            yield text[offset:end]
            offset = end
