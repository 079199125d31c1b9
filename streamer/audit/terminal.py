"""Rendering of the card on a terminal."""

from typing import Final

from rich import box
from rich.console import Console, Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from streamer.audit.card import Card
from streamer.audit.formatting import format_shape
from streamer.core.formatting import format_number
from streamer.core.logs import escape_control_characters

MAX_WIDTH: Final = 110
_STATUS_COLORS: Final = {"pass": "green", "fail": "red", "warning": "yellow", "note": "dim"}


def print_card(card: Card) -> None:
    """Print `card`, with its descriptions, to standard output."""
    console = Console(markup=False, emoji=False, highlight=False)
    console.width = min(console.width, MAX_WIDTH) if console.is_terminal else MAX_WIDTH
    style = "bold green" if card["verdict_vs_best"] == "better" else "bold"
    console.print(escape_control_characters(card["verdict"]), style=style)
    console.print(escape_control_characters(card["question"]))
    for notice in card["notices"]:
        console.print(escape_control_characters(notice), style="yellow")
    checks = Table.grid(
        Column(no_wrap=True), Column(no_wrap=True), Column(overflow="fold"), padding=(1, 2)
    )
    for check in card["checks"]:
        parts: list[RenderableType] = [Text(escape_control_characters(check["finding"]))]
        if check["name"] == "Shape search":
            parts.append(_build_shape_table(card))
        parts.append(Text(f"Limit: {check['limit']}", style="dim"))
        status = Text(check["status"], style=_STATUS_COLORS[check["status"]])
        checks.add_row(Text(check["name"], style="bold"), status, Group(*parts))
    console.print("", checks, "", Text(card["caution"], style="dim"), sep="\n")


def _build_shape_table(card: Card) -> Table:
    numbers = (Column(heading, justify="right") for heading in ("weights", "loss"))
    table = Table("shape", *numbers, "", box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for candidate in card["shapes"]:
        chosen = "chosen" * (candidate["shape"] == card["reference"]["shape"])
        table.add_row(
            format_shape(candidate["shape"]),
            f"{candidate['weights']:,}",
            format_number(candidate["loss"]),
            chosen,
        )
    return table
