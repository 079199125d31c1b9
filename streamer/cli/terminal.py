"""Prints lines and tables to standard output, with control characters escaped.

rich folds and colors a short table on a terminal. It makes thousands of calls for each row, so any
other table is aligned here.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Final

import click
from rich import box
from rich.cells import cell_len
from rich.console import Console
lazy from rich.table import Table
lazy from rich.text import Text

from streamer.core.logs import escape_control_characters

type TextRow = Mapping[str, str]
"""Cells by heading. A heading may have several lines."""

MAX_STYLED_ROWS: Final = 200


class Terminal:
    def __init__(self) -> None:
        self._console = Console(markup=False, emoji=False, highlight=False)
        self.width = self._console.width if self._console.is_terminal else None
        """None for a pipe or a file, whose lines are not wrapped."""

    def print_lines(self, lines: Iterable[str], style: str | None = None) -> None:
        """Print `lines`. `style` applies only on a terminal."""
        text = "".join(f"{escape_control_characters(line)}\n" for line in lines)
        if text and self.width:
            self._console.print(text, style=style, end="")
        elif text:
            click.echo(text, nl=False)

    def print_table(
        self,
        rows: Sequence[TextRow],
        *,
        right_aligned: Collection[str],
        unwrapped: Collection[str] = (),
        styles: Mapping[str, Mapping[str, str]] = frozendict(),
    ) -> None:
        """Print `rows`, which have the same headings.

        `right_aligned` and `unwrapped` hold headings. `styles` has a style by heading and cell.
        """
        if not self.width or len(rows) > MAX_STYLED_ROWS:
            click.echo("\n".join(align_table(rows, right_aligned)))
            return
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        for heading in rows[0]:
            table.add_column(
                heading,
                justify="right" if heading in right_aligned else "left",
                overflow="ellipsis" if heading in unwrapped else "fold",
                no_wrap=heading in unwrapped,
            )
        for row in rows:
            cells = (
                Text(escape_control_characters(cell), styles.get(heading, {}).get(cell, ""))
                for heading, cell in row.items()
            )
            table.add_row(*cells)
        self._console.print(table)


def align_table(rows: Sequence[TextRow], right_aligned: Collection[str]) -> list[str]:
    """Return the lines of a table of `rows`. `right_aligned` holds headings.

    >>> align_table([{"name": "a", "n": "10"}], ["n"])
    ['name   n', '────────', 'a     10']
    """
    header_height = 1 + max(heading.count("\n") for heading in rows[0])
    columns = []
    for heading in rows[0]:
        cells = [""] * (header_height - 1 - heading.count("\n")) + heading.split("\n")
        cells += [row[heading] for row in rows]
        columns.append(_pad_cells(cells, heading in right_aligned))
    lines = list(map("  ".join, zip(*columns, strict=True)))
    lines.insert(header_height, "─" * cell_len(lines[0]))
    return list(map(str.rstrip, lines))


def _pad_cells(cells: list[str], is_right_aligned: bool) -> list[str]:
    escaped = {cell: escape_control_characters(cell) for cell in set(cells)}
    widths = {text: len(text) if text.isascii() else cell_len(text) for text in escaped.values()}
    column_width, padded = max(widths.values()), {}
    for cell, text in escaped.items():
        padding = " " * (column_width - widths[text])
        padded[cell] = padding + text if is_right_aligned else text + padding
    return list(map(padded.__getitem__, cells))
