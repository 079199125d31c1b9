"""Sparkplug B: births name the metrics, and data may then refer to them by alias."""

import math
import re
from collections.abc import Sequence
from typing import Any

import msgspec

from streamer.config.limits import Limits
from streamer.config.stream import StreamOptions
from streamer.core.records import (
    MAX_NAME_LENGTH,
    Record,
    build_record,
    build_rejected_record,
    build_time_field,
)
from streamer.core.rejections import RejectedInputError
from streamer.parsers.parser import Parser
from streamer.parsers.sparkplug_payload import decode_payload, get_metric_value

type MetricTable = dict[int | str, tuple[str, int]]
"""Each metric's name and datatype, by alias and by name."""
type Aliases = dict[str, MetricTable]
"""By data topic."""

_TOPIC = re.compile(
    r"(?P<group>.*?)/(?P<level>[ND])(?P<kind>BIRTH|DATA|DEATH)/(?P<node>[^/]*).*", re.DOTALL
)
_DATETIME = 13
_SEQUENCE_MODULUS = 256
_PROTOCOL_METRICS = ("bdSeq", "Node Control/", "Device Control/", "Properties/", "Node Info/")


class _Session(msgspec.Struct, forbid_unknown_fields=True):
    """What is known of an edge node since its birth."""

    sequence_number: int | None = None
    """Of its last message. None unless its birth was received."""
    birth_number: int | None = None
    """Its `bdSeq`."""
    last_time: float = math.nan
    last_arrival_time: float = math.nan


def get_data_topic(topic: str) -> str:
    """Return the data topic for `topic`, so that a birth and its data are one stream."""
    return topic.replace("/NBIRTH/", "/NDATA/", 1).replace("/DBIRTH/", "/DDATA/", 1)


class SparkplugParser(Parser):
    series_are_topics = True
    needs_ignored_topics = True

    def __init__(self, limits: Limits) -> None:
        super().__init__(limits)
        self.checks_sequence = True
        """Set it to False to parse a subset of a node's messages."""
        self._aliases: Aliases = {}
        self._sessions: dict[str, _Session] = {}
        """By the node's data topic."""

    def get_stream_topic(self, topic: str) -> str:
        return get_data_topic(topic)

    def dump_state(self) -> bytes:
        if self._sessions:
            return msgspec.msgpack.encode((self._aliases, self._sessions))
        return msgspec.msgpack.encode(self._aliases) if self._aliases else b""

    def load_state(self, state: bytes) -> None:
        saved: Any = msgspec.msgpack.decode(
            state, type=Aliases | tuple[Aliases, dict[str, _Session]]
        )
        self._aliases, self._sessions = saved if isinstance(saved, tuple) else (saved, {})

    def parse_payload(
        self, topic: str, payload: bytes, options: StreamOptions, arrival_time: float
    ) -> Sequence[Record]:
        if not (parts := _TOPIC.fullmatch(topic)):
            raise RejectedInputError("no_target")  # A command or a host's state.
        if len(topic) > MAX_NAME_LENGTH:
            raise RejectedInputError("name_too_long")
        message, kind, is_node = decode_payload(payload), parts["kind"], parts["level"] == "N"
        node_topic = f"{parts['group']}/NDATA/{parts['node']}"
        data_topic = f"{parts['group']}/{parts['level']}DATA{topic[parts.end('kind') :]}"
        session = self._get_session(node_topic)
        if is_node and kind == "DEATH":
            return self._end_session(session, node_topic, message, arrival_time)
        time = message.timestamp / 1000 or math.nan
        session.last_time, session.last_arrival_time = time, arrival_time
        records: list[Record] = []
        number = message.seq if message.HasField("seq") else None
        if is_node and kind == "BIRTH":
            session.sequence_number, session.birth_number = number, _get_birth_number(message)
        elif self.checks_sequence and not _advance_sequence(session, number):
            # The lost messages may include a birth that gave the aliases other meanings.
            for other in self._find_topics(node_topic):
                if not (kind == "BIRTH" and other == data_topic):
                    records += self._expire_aliases(other, time)
        if kind == "DEATH":
            records += self._remove_metrics(data_topic, time)
        elif not options.ignore:
            records += self._read_metrics(data_topic, message, is_birth=kind == "BIRTH")
        return records

    def _get_session(self, node_topic: str) -> _Session:
        if node_topic not in self._sessions and len(self._sessions) >= self.limits.streams:
            del self._sessions[next(iter(self._sessions))]
        return self._sessions.setdefault(node_topic, _Session())

    def _end_session(
        self, session: _Session, node_topic: str, death: Any, arrival_time: float
    ) -> list[Record]:
        birth_numbers = {session.birth_number, _get_birth_number(death)} - {None}
        if len(birth_numbers) > 1:  # The will of an earlier connection.
            return []
        del self._sessions[node_topic]
        # A will's own timestamp is that of the connection's start.
        elapsed = arrival_time - session.last_arrival_time
        time = session.last_time + (elapsed if elapsed > 0 else 0)
        topics = self._find_topics(node_topic)
        return [record for topic in topics for record in self._remove_metrics(topic, time)]

    def _find_topics(self, node_topic: str) -> list[str]:
        """Return the known data topics of the node and of its devices."""
        prefix = node_topic.replace("/NDATA/", "/DDATA/", 1) + "/"
        return [topic for topic in self._aliases if topic == node_topic or topic.startswith(prefix)]

    def _remove_metrics(self, data_topic: str, time: float) -> list[Record]:
        return _build_null_records(data_topic, self._aliases.pop(data_topic, {}), time)

    def _expire_aliases(self, data_topic: str, time: float) -> list[Record]:
        table = self._aliases[data_topic]
        expired: MetricTable = {key: table.pop(key) for key in list(table) if type(key) is int}
        return _build_null_records(data_topic, expired, time)

    def _read_metrics(self, data_topic: str, message: Any, *, is_birth: bool) -> list[Record]:
        if is_birth:
            self._store_aliases(data_topic, message.metrics)
        table, readings, reasons = self._get_table(data_topic), [], set()
        for metric in message.metrics:
            if 0 < len(metric.name) <= MAX_NAME_LENGTH and len(table) < self.limits.fields:
                table.setdefault(metric.name, (metric.name, metric.datatype))  # For its death.
            name, datatype = table.get(metric.name or metric.alias, (metric.name, 0))
            datatype = datatype or metric.datatype
            if not name or metric.is_historical:
                reasons.add("historical" if name else "unknown_alias")
            elif _is_reading(name, datatype):
                # In a birth, a metric's own time is that of its last change, perhaps long ago.
                time = message.timestamp if is_birth else metric.timestamp or message.timestamp
                readings.append((time, name, get_metric_value(metric, datatype)))
        rejected = list(map(build_rejected_record, sorted(reasons)))
        return rejected + (_group_by_time(readings) if readings else [])

    def _get_table(self, data_topic: str) -> MetricTable:
        if data_topic not in self._aliases and len(self._aliases) >= self.limits.streams:
            del self._aliases[next(iter(self._aliases))]
        return self._aliases.setdefault(data_topic, {})

    def _store_aliases(self, data_topic: str, metrics: Any) -> None:
        self._aliases.pop(data_topic, None)
        if len(metrics) > self.limits.fields:
            raise RejectedInputError("too_many_fields")
        if any(len(metric.name) > MAX_NAME_LENGTH for metric in metrics):
            raise RejectedInputError("name_too_long")
        table = self._get_table(data_topic)
        for metric in metrics:
            table[metric.name] = (metric.name, metric.datatype)
            if metric.HasField("alias"):
                table[metric.alias] = table[metric.name]


def _advance_sequence(session: _Session, number: int | None) -> bool:
    """Return False if messages were lost before the one with the sequence `number`."""
    if session.sequence_number is None or number is None:
        return True
    is_next = (number - session.sequence_number) % _SEQUENCE_MODULUS <= 1  # 0 is a redelivery.
    session.sequence_number = number
    return is_next


def _get_birth_number(message: Any) -> int | None:
    numbers = (get_metric_value(metric, 0) for metric in message.metrics if metric.name == "bdSeq")
    return next((number for number in numbers if type(number) is int), None)


def _is_reading(name: str, datatype: int) -> bool:
    return bool(name) and not name.startswith(_PROTOCOL_METRICS) and datatype != _DATETIME


def _build_null_records(data_topic: str, table: MetricTable, time: float) -> list[Record]:
    """Return a record, if `table` has readings, that ends their held values at `time`."""
    fields = dict.fromkeys(name for name, datatype in table.values() if _is_reading(name, datatype))
    time_field = {} if math.isnan(time) else build_time_field(time)
    return [build_record(fields | time_field, data_topic)] if fields else []


def _group_by_time(readings: list[tuple[int, str, Any]]) -> list[Record]:
    """One record, and a further one whenever a metric comes again, as in buffered history."""
    groups: list[dict[str, Any]] = [{}]
    for milliseconds, name, value in sorted(readings, key=lambda reading: reading[0]):
        if name in groups[-1]:
            groups.append({})
        groups[-1][name] = value
        if milliseconds:
            groups[-1] |= build_time_field(milliseconds / 1000)
    return [build_record(fields) for fields in groups]
