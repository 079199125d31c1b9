"""The grammar of numbers in text: 1234.5, 1.234,5, (12), 45 %, $3, 1.2 kW."""

import math
import re
import unicodedata
from dataclasses import dataclass

from streamer.core.units import UNITS

_FORMATTED_NUMBER = re.compile(
    r"(?P<open>\()?(?P<sign>[-+]?)(?:(?P<currency>[$€£¥₹]) ?(?P<inner_sign>-?))?"
    r"(?P<digits>[.,]?[0-9](?:[0-9.,' ]*[0-9])?[.,]?)(?P<exponent>[eE][-+]?[0-9]+)?"
    r"(?P<minus>-?) ?(?P<unit>%RH|%rh|[%°$€£¥₹]|°?[^\W\d_][^\s\d()]{0,6}[23]?)?(?(open)\))"
)
_DIGITS = {
    mark: re.compile(
        rf"(?:\d*|[1-9]\d{{0,2}}(?:\d{{0,1}}[{group}' ]\d{{2}}(?=[{group}' ]))*"
        rf"(?:[{group}' ]\d{{3}})+)(?:[{mark}]\d*)?"
    )
    for mark, group in (".,", ",.")
}
_SIGNS = str.maketrans("\N{MINUS SIGN}\N{EN DASH}\N{RIGHT SINGLE QUOTATION MARK}", "--'")
_ADDRESS_OR_COLOR = re.compile(r"\d{1,3}(?:\.\d{3}){3}|[12]?\d?\d(?:,(?:1\d|2[0-5])\d){2}")
_CODE = re.compile(r"\d+[A-UX-Za-z]")
_MAX_LENGTH = 80


@dataclass(frozen=True)
class ParsedNumber:
    values_by_mark: dict[str, int | float]
    """The value under each decimal mark for which the text is a valid number."""
    unit: str

    @property
    def is_ambiguous(self) -> bool:
        return len(set(self.values_by_mark.values())) > 1


def parse_number(cell: str) -> ParsedNumber | None:
    """Return each interpretation of `cell` as a number, or None if there is none."""
    if len(cell) > _MAX_LENGTH:
        return None
    parts = _FORMATTED_NUMBER.fullmatch(
        unicodedata.normalize("NFKC", cell).translate(_SIGNS).strip()
    )
    if not parts:
        return None
    is_negative = parts["open"] or "-" in (parts["sign"], parts["inner_sign"], parts["minus"])
    values_by_mark: dict[str, int | float] = {}
    for mark, pattern in _DIGITS.items():
        if pattern.fullmatch(parts["digits"]):
            literal = re.sub(rf"[^\d{mark}]", "", parts["digits"]).replace(mark, ".")
            literal += parts["exponent"] or ""
            value = int(literal) if literal.isdigit() else float(literal)
            if math.isfinite(value) and not (parts["exponent"] and _is_grouped(parts, mark)):
                values_by_mark[mark] = -value if is_negative else value
    unit = (parts["currency"] or "") + (parts["unit"] or "")
    return ParsedNumber(values_by_mark, unit) if values_by_mark else None


def _is_grouped(parts: re.Match[str], mark: str) -> bool:
    return not parts["digits"].replace(mark, "").isdigit()


def parse_quantity(text: str) -> tuple[float, str] | None:
    """Return the value and the unit of `text`, where no column shows its format. Else None.

    >>> parse_quantity("1.200 kW"), parse_quantity("21,5"), parse_quantity("1,200")
    ((1.2, 'kW'), (21.5, ''), None)
    """
    number = parse_number(text)
    if number is None or (number.unit and number.unit not in UNITS):
        return None
    if _CODE.fullmatch(text) or _ADDRESS_OR_COLOR.fullmatch(text):  # 4K, 2B, 10.100.100.200
        return None
    if number.is_ambiguous and "." not in text:
        return None
    return float(next(iter(number.values_by_mark.values()))), number.unit
