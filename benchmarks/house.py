"""A simulated house with 100 MQTT topics and no fault: the traffic of a broker under `#`."""

import json
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamer.core.envelope import Envelope

START = 1_767_862_800.0
"""A Thursday, 09:00 UTC, so that the first night and the first weekend come early."""

type Series = NDArray[np.float64]
type Messages = list[tuple[float, Any]]
"""Seconds since START, each with a payload: text, or a document to send as JSON."""


class House:
    """Quantities are arrays with one element for each minute."""

    def __init__(self, day_count: int, seed: int) -> None:
        self._random = np.random.default_rng(seed)
        self._minutes = minutes = np.arange(day_count * 1440)
        self._hours = hours = (START / 3600 + minutes / 60) % 24
        is_weekend = ((START + 60 * minutes) // 86_400 + 3) % 7 >= 5
        is_away = ~is_weekend & (hours > 8.5) & (hours < 17)
        self._is_active = (hours > 6.5) & (hours < 23) & ~is_away
        self._outdoor = 6 + 4 * np.sin((hours - 9) * np.pi / 12) + self._draw_process(3, 3000)

    def generate_topics(self) -> Iterator[tuple[str, Messages]]:
        """Yield each topic with its messages."""
        for number in range(14):
            yield f"zigbee/climate{number}", self._build_climate_sensor()
        for number in range(10):
            readings = self._draw_room_temperature().round(1 + number % 2)
            yield f"esphome/room{number}/temperature", self._sample(readings.tolist(), 1)
        for number in range(8):
            yield f"tele/plug{number}/SENSOR", self._build_plug(is_fridge=number < 2)
        for number, daily_uses in enumerate((0.2, 0.5, 1, 1, 2, 4, 6, 10, 20, 30)):
            changes = self._draw_changes(daily_uses, 40)
            yield f"zigbee/door{number}", self._add_radio_fields("contact", changes)
        for number in range(10):
            changes = self._draw_changes(10 + 15 * number, 90, spread=0.0)
            yield f"zigbee/motion{number}", self._add_radio_fields("occupancy", changes)
        for number in range(12):
            changes = self._draw_changes(0.5 + number, 1500)
            yield f"stat/light{number}/POWER", [(t, "ON" if on else "OFF") for t, on in changes]
        for number in range(16):
            status = {"state": "online"} if number >= 12 else "online"
            yield f"status/node{number}", self._sample([status] * len(self._minutes), 1)
        for number in range(4):
            yield f"zigbee/thermostat{number}", self._build_thermostat()
        for number in range(2):
            yield from self._generate_paired_topics(number)
        yield from self._generate_single_topics()

    def _generate_paired_topics(self, number: int) -> Iterator[tuple[str, Messages]]:
        co2 = 450 + 500 * self._smooth(self._is_active, 90) + self._draw_process(40, 60)
        yield f"esphome/air{number}/co2", self._sample(co2.round().tolist(), 2)
        presses = [(time, "single") for time, _ in self._draw_changes(3, 2)]
        yield f"zigbee/button{number}", self._add_radio_fields("action", presses)
        trips = self._draw_changes(2, 7000)
        yield f"presence/phone{number}", [(t, "not_home" if away else "home") for t, away in trips]
        load = np.exp(self._draw_process(0.5, 10) + 0.5 * self._is_active).round(2)
        memory = (40 + self._draw_process(2, 600)).round(1)
        stats = _join_fields(load=load, memory=memory, uptime=60 * self._minutes + 9000)
        yield f"server{number}/stats", self._sample(stats, 1)

    def _generate_single_topics(self) -> Iterator[tuple[str, Messages]]:
        power = 180 + 300 * self._is_active + 1800 * self._draw_usage(8, 900)
        power = (power * np.exp(self._draw_process(0.15, 5))).round()
        energy = (5400 + power.cumsum() / 60_000).round(3)
        yield "meter/electricity", self._sample(_join_fields(power=power, energy=energy), 1)
        sun = np.maximum(np.cos((self._hours - 12) * np.pi / 8), 0) * (abs(self._hours - 12) < 4)
        solar = 2000 * sun * np.clip(0.6 + self._draw_process(0.25, 120), 0.05, 1)
        yield "solar/power", self._sample(solar.round().tolist(), 1)
        humidity = np.clip(95 - 2 * self._outdoor + self._draw_process(4, 300), 20, 99).round()
        weather = _join_fields(temperature_C=self._outdoor.round(1), humidity=humidity)
        received = [m for m in self._sample(weather, 1) if self._random.random() > 0.1]
        copies = [(t + 0.1 * n, _add_time(t, record)) for t, record in received for n in range(3)]
        yield "rtl_433/weather", copies
        price = 0.25 + 0.08 * np.sin((self._hours - 13) * np.pi / 6) + self._draw_process(0.03, 600)
        yield "tariff/price", self._sample(price.round(4).tolist(), 60)
        times = np.array([time for time, _ in self._draw_changes(40, 30)])
        litres = 812_000 + self._random.integers(1, 12, len(times)).cumsum()
        yield "meter/water", list(zip(times.tolist(), litres.tolist(), strict=True))
        soil = _join_fields(moisture=(35 + self._draw_process(2, 2000)).round(1))
        rows = [_add_time(60 * minute, soil[minute]) for minute in self._minutes[::10].tolist()]
        yield "garden/upload", [(600 * n, rows[n - 6 : n]) for n in range(6, len(rows), 6)]
        lines = self._draw_changes(100, 5)
        yield "zigbee/bridge/logging", [(t, {"level": "info", "message": "sent"}) for t, _ in lines]
        yield "doorbell/event", [(time, "pressed") for time, _ in self._draw_changes(1, 3)]

    def _build_climate_sensor(self) -> Messages:
        """It reports when a value has changed enough, and at least once an hour."""
        temperature = self._draw_room_temperature().round(2)
        humidity = (45 + 4 * self._smooth(self._is_active, 60) + self._draw_process(3, 500)).round()
        battery = (95 - self._random.uniform(0, 30) - self._minutes / 6000).round()
        records = _join_fields(temperature=temperature, humidity=humidity, battery=battery)
        messages: Messages = []
        last = -60
        for minute in self._minutes.tolist():
            if minute - last >= 60 or abs(temperature[minute] - temperature[last]) >= 0.1:
                record = records[minute] | {"linkquality": self._draw_link_quality()}
                messages.append((60 * minute + self._random.uniform(0, 50), record))
                last = minute
        return messages

    def _build_plug(self, is_fridge: bool) -> Messages:
        if is_fridge:
            is_on = np.sin(self._minutes / 8 + self._draw_process(2, 600)) > 0.4
        else:
            is_on = self._draw_usage(self._random.uniform(0.3, 3), 4000) > 0
        watts = self._random.uniform(60, 1500) * np.exp(self._draw_process(0.1, 10))
        power, voltage = (is_on * watts).round(), (230 + self._draw_process(2, 60)).round()
        readings = _join_fields(
            Total=(120 + power.cumsum() / 60_000).round(3),
            Power=power,
            Voltage=voltage,
            Current=(power / voltage).round(3),
        )
        return [(t, _add_time(t, {"ENERGY": record})) for t, record in self._sample(readings, 5)]

    def _build_thermostat(self) -> Messages:
        setpoint = np.where(self._is_active, 21.0, 17.0)
        temperature = (17 + self._smooth(setpoint - 17, 120) + self._draw_process(0.3, 200)).round(
            1
        )
        valve = np.clip(40 * (setpoint - temperature), 0, 100).round()
        return self._sample(_join_fields(setpoint=setpoint, temp=temperature, valve=valve), 10)

    def _draw_room_temperature(self) -> Series:
        heating = 2 * self._smooth(self._is_active, 150)
        noise = self._draw_process(0.3, 400) + self._draw_process(0.02, 1)
        return 18 + heating + 0.1 * self._outdoor + noise

    def _draw_changes(self, daily_uses: float, seconds: float, spread: float = 1.0) -> Messages:
        """Return True at the start of each use and False at its end, about `seconds` later."""
        intensity = self._is_active * np.exp(self._draw_process(1, 60))
        probabilities = daily_uses * intensity / intensity.mean() / 1440
        changes: Messages = []
        for minute in np.flatnonzero(self._random.random(len(intensity)) < probabilities).tolist():
            start = 60 * minute + self._random.uniform(0, 60)
            if not changes or start > changes[-1][0]:
                end = start + seconds * self._random.lognormal(0, spread)
                changes += [(start, True), (end, False)]
        return changes

    def _draw_usage(self, daily_uses: float, seconds: float) -> Series:
        times = [time for time, _ in self._draw_changes(daily_uses, seconds, spread=0.4)]
        return (np.searchsorted(times, 60 * self._minutes) % 2).astype(float)

    def _draw_process(self, deviation: float, memory_minutes: float) -> Series:
        """Return a stationary autoregressive series with the standard deviation `deviation`."""
        noise = self._random.normal(0, deviation, len(self._minutes))
        noise[1:] *= np.sqrt(2 * memory_minutes - 1)
        return self._smooth(noise, memory_minutes)

    def _draw_link_quality(self) -> int:
        return round(self._random.normal(120, 12))

    def _add_radio_fields(self, name: str, changes: Messages) -> Messages:
        return [
            (time, {name: value, "battery": 100, "linkquality": self._draw_link_quality()})
            for time, value in changes
        ]

    def _sample(self, payloads: list[Any], period_minutes: int) -> Messages:
        minutes = self._minutes[::period_minutes]
        delays = self._random.uniform(0, 58) + self._random.uniform(0, 1, len(minutes))
        times = (60 * minutes + delays).tolist()
        return list(zip(times, payloads[::period_minutes], strict=True))

    @staticmethod
    def _smooth(values: NDArray[Any], memory_minutes: float) -> Series:
        smoothed = values.astype(float).tolist()
        for index in range(1, len(smoothed)):
            previous = smoothed[index - 1]
            smoothed[index] = previous + (smoothed[index] - previous) / memory_minutes
        return np.array(smoothed)


def _join_fields(**columns: NDArray[Any]) -> list[dict[str, Any]]:
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in rows]


def _add_time(seconds: float, record: dict[str, Any]) -> dict[str, Any]:
    return {"time": datetime.fromtimestamp(int(START + seconds), UTC).isoformat()} | record


def build_house_envelopes(day_count: int, seed: int) -> list[Envelope]:
    """Return the messages of `day_count` days from START, in order of arrival."""
    envelopes = [
        Envelope("house", topic, START + seconds, 0, _encode_payload(payload))
        for topic, messages in House(day_count, seed).generate_topics()
        for seconds, payload in messages
        if seconds < day_count * 86_400
    ]
    return sorted(envelopes, key=lambda envelope: envelope.arrival)


def _encode_payload(payload: Any) -> bytes:
    return (payload if isinstance(payload, str) else json.dumps(payload)).encode()
