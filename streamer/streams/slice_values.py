"""The values that each `--slice` field has had, and their codes in a row."""

from typing import Final

from streamer.core.records import Names, Values
from streamer.core.values import MAX_CATEGORY_LENGTH, format_identifier

OTHER_VALUE: Final = "(other)"
"""The slice of all values past the limit."""
OTHER_CODE: Final = 1
"""The code of a value is its index plus this. Code 0 is the slice of the cases with no value."""
SLICE_PREFIX: Final = "\0slice:"
"""Starts the name of the column with a field's codes, since the field may be an input too."""


class SliceValues:
    __slots__ = ("max_count", "values")

    def __init__(self, fields: Names, max_count: int) -> None:
        """Keep the first `max_count` values of each of `fields`."""
        self.values = {name: [OTHER_VALUE] for name in fields}
        self.max_count = max_count

    def restore_values(self, saved: dict[str, list[str]]) -> None:
        """Take the `saved` values of the fields that are still sliced by."""
        self.values |= {name: saved[name] for name in self.values if saved.get(name)}

    def is_full(self, name: str) -> bool:
        """Return whether the field `name` takes no more values."""
        return len(self.values[name]) > self.max_count

    def observe_record(self, names: Names, values: Values) -> bool:
        """Learn the values of a record. Return whether any is new."""
        is_changed = False
        for name, known in self.values.items():
            if name in names and not self.is_full(name):
                text = format_identifier(values[names.index(name)])
                if text is not None and len(text) <= MAX_CATEGORY_LENGTH and text not in known:
                    known.append(text)
                    is_changed = True
        return is_changed
