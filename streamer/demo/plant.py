"""The demo's simulated machines. Each is an infinite generator of readings."""

import math
from collections.abc import Iterator
from itertools import count
from random import Random
from typing import Final

from streamer.config.stream import StreamOptions

Reading = dict[str, float | str]

PRESS_LEVEL_SHIFT_CASE: Final = 205
PUMP_WEAR_CASE: Final = 700
PUMP_SERVICE_PERIOD: Final = 2400
BOILER_STUCK_CASES: Final = range(400, 2400)
BOILER_UNIT_CHANGE_CASE: Final = 900
MALFORMED_MESSAGE_PERIOD: Final = 400

TOPICS: Final = (
    ("plant/kiln", StreamOptions(target=("temperature",), importance=True)),
    ("plant/pump", StreamOptions(target=("vibration",))),
    ("plant/press", StreamOptions(model="classic")),
    ("plant/valve", StreamOptions(target=("position",))),
    ("plant/boiler", StreamOptions(target=("steam_flow",))),
)


def create_simulators() -> dict[str, Iterator[Reading]]:
    """Return a seeded reading generator for each topic."""
    return {
        "plant/kiln": simulate_kiln(Random(1)),
        "plant/pump": simulate_pump(Random(2)),
        "plant/press": simulate_press(Random(3)),
        "plant/valve": simulate_valve(Random(4)),
        "plant/boiler": simulate_boiler(Random(6)),
        "market/power": simulate_power_price(Random(5)),
    }


def simulate_kiln(random: Random) -> Iterator[Reading]:
    """Yield a temperature that the previous burner setting predicts, with noise from `random`."""
    temperature, burner = 900.0, 60.0
    while True:
        temperature += 0.25 * (600 + 5 * burner - temperature) + random.gauss(0, 1.2)
        if random.random() < 0.25:
            burner = random.uniform(45, 75)
        yield {"temperature": temperature, "burner": burner, "draught": random.gauss(12, 1)}


def simulate_pump(random: Random) -> Iterator[Reading]:
    """Yield pump readings whose noise, from `random`, grows at PUMP_WEAR_CASE until a service."""
    for case in count():
        worn = case % PUMP_SERVICE_PERIOD >= PUMP_WEAR_CASE
        flow = 40 + 8 * math.sin(case / 4)
        yield {
            "vibration": 0.1 * flow + random.gauss(0, 0.25 if worn else 0.04),
            "flow": flow + random.gauss(0, 0.1),
            "bearing_temperature": random.gauss(71 if worn else 55, 0.5),
        }


def simulate_press(random: Random) -> Iterator[Reading]:
    """Yield a force, with noise from `random`, whose level triples and saturates `classic`."""
    for case in count():
        level = 150 if case > PRESS_LEVEL_SHIFT_CASE else 50
        yield {"force": level + 20 * math.sin(0.8 * case) + random.gauss(0, 0.5)}


def simulate_valve(random: Random) -> Iterator[Reading]:
    """Yield a categorical position set by the previous pressure, with noise from `random`."""
    pressure = 3.0
    for case in count():
        measured = pressure + random.gauss(0, 0.08)
        pressure = 3 + math.sin(case / 2.5) + random.gauss(0, 0.15)
        position = "open" if measured > 3.5 else "shut" if measured < 2.5 else "half"
        yield {"position": position, "pressure": pressure}


def simulate_boiler(random: Random) -> Iterator[Reading]:
    """Yield boiler readings, with noise from `random`, and a fault in each of two inputs.

    `water_level` repeats during BOILER_STUCK_CASES, and `feed_temperature` changes from Celsius to
    Fahrenheit at BOILER_UNIT_CHANGE_CASE.
    """
    water_level = 0.0
    for case in count():
        if case not in BOILER_STUCK_CASES:
            water_level = random.gauss(62, 1.5)
        celsius = random.gauss(80, 1)
        yield {
            "steam_flow": 12 + 3 * math.sin(case / 3) + random.gauss(0, 0.1),
            "water_level": water_level,
            "feed_temperature": celsius if case < BOILER_UNIT_CHANGE_CASE else 1.8 * celsius + 32,
        }


def simulate_power_price(random: Random) -> Iterator[Reading]:
    """Yield a random walk from `random`, on which no model can beat no-change."""
    price = 80.0
    while True:
        price *= math.exp(random.gauss(0, 0.002))
        yield {"price": price}
