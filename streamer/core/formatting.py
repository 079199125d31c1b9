"""Formats counts and scores for the text that the commands print."""


def format_count(count: int, noun: str) -> str:
    """Return `count` followed by `noun`, which is plural unless the count is 1.

    >>> format_count(1200, "topic")
    '1,200 topics'
    """
    return f"{count:,} {noun}{'s' * (count != 1)}"


def format_number(number: float | None, format_spec: str = ".3g") -> str:
    """Format `number` by `format_spec`, or as an integer if its magnitude is at least 1,000.

    >>> format_number(0.12345), format_number(-12345.6), format_number(None)
    ('0.123', '-12,346', '-')
    """
    if number is None:
        return "-"
    if abs(number) < 1000:
        return format(number, format_spec)
    return format(number, ",.0f" if abs(number) < 1e9 else ".3g")
