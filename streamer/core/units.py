"""The units that may follow a number, and conversion between multiples of one unit."""

from typing import Final, NamedTuple


class Unit(NamedTuple):
    base: str
    scale: float
    """The size of the unit, in `base`."""


_PREFIXES = {"n": 1e-9, "μ": 1e-6, "u": 1e-6, "m": 1e-3, "": 1.0, "k": 1e3, "K": 1e3}
_PREFIXES |= {"M": 1e6, "G": 1e9, "T": 1e12}
_BINARY_PREFIXES = {f"{letter}i": 1024.0**power for power, letter in enumerate("KMGT", 1)}
_METRIC_BASES = "W Wh VA VAh var VAr VAR varh V A Ah J Hz Ω g m l L N lx lm S/cm"
_DATA_BASES = "B B/s b/s bit bit/s bps"
_PLAIN_SYMBOLS = (
    "% %RH %rh ° ppm ppb dB dBm dBA rpm RPM lux m2 m3 m3/h m/s km/h mph kn mm/h l/min L/min l/h "
    "L/h W/m2 μg/m3 ug/m3 mg/m3 mg/l mg/L psi inHg mmHg ft lb gal pH bpm req/s ops/s $ € £ ¥ ₹"
)
_MULTIPLES: dict[str, dict[str, float]] = {
    "m": {"cm": 0.01},
    "mK": {"K": 1000},  # As a multiple, it is refused after plain numbers: it may mean 1,000.
    "°C": {"°C": 1, "C": 1},
    "°F": {"°F": 1, "F": 1},
    "hPa": {"Pa": 0.01, "hPa": 1, "mbar": 1, "kPa": 10, "bar": 1000, "MPa": 10_000},
    "s": {"ns": 1e-9, "μs": 1e-6, "us": 1e-6, "ms": 1e-3, "s": 1, "sec": 1, "min": 60, "mins": 60}
    | {"h": 3600, "hour": 3600, "hours": 3600, "day": 86_400, "days": 86_400},
}

UNITS: Final = {
    **{
        prefix + base: Unit(base, scale)
        for bases, prefixes in (
            (_METRIC_BASES, _PREFIXES),
            (_DATA_BASES, _PREFIXES | _BINARY_PREFIXES),
        )
        for base in bases.split()
        for prefix, scale in prefixes.items()
    },
    **{symbol: Unit(symbol, 1.0) for symbol in _PLAIN_SYMBOLS.split()},
    **{
        symbol: Unit(base, float(scale))
        for base, scales in _MULTIPLES.items()
        for symbol, scale in scales.items()
    },
}
"""By symbol, in Unicode's NFKC form."""


def convert_unit(value: float, symbol: str, target_symbol: str) -> float | None:
    """Convert `value` from the unit `symbol` to `target_symbol`. None if they are incompatible.

    A number without a unit is in any unit. For a target without one, a multiple is incompatible.

    >>> convert_unit(1.5, "kW", "W"), convert_unit(1.5, "kW", "V"), convert_unit(1.5, "kW", "")
    (1500.0, None, None)
    """
    if symbol in ("", target_symbol):
        return value
    unit, target = UNITS.get(symbol), UNITS.get(target_symbol)
    if unit and not target_symbol:
        return value if unit.scale == 1 else None
    if unit and target and unit.base == target.base:
        return value if unit == target else value * unit.scale / target.scale
    return None
