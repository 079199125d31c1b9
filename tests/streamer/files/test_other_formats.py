import json
import math
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from streamer.core.envelope import RETAINED
from streamer.core.errors import InputError
from streamer.core.timestamps import parse_time
from streamer.files.reader import open_feed
from tests.support.feeds import START, Replay


def read_chunks(path):
    with open_feed(path) as feed:
        return list(feed)


def read_envelopes(tmp_path, content):
    path = tmp_path / "kiln.jsonl"
    path.write_bytes(content)
    return [envelope for chunk in read_chunks(path) for envelope in chunk]


def read_parquet_records(tmp_path, columns):
    pq.write_table(pa.table(columns), tmp_path / "kiln.parquet")
    (chunk,) = read_chunks(tmp_path / "kiln.parquet")
    return [dict(zip(chunk.header, row, strict=True)) for row in chunk.rows]


@pytest.mark.parametrize(
    "content",
    [
        b'{"v":1}\n{"v":2}\n',
        b'\xef\xbb\xbf\n{"v":1}\r\n\r\n {"v":2}',
        '{"v":1}\n{"v":2}\n'.encode("utf-16"),
        b'[{"v":1},{"v":2}]',
        b'# exported today\n{"v":1},\n{"v":2},\n',
        b'```json\n[{"v":1},\n{"v":2},]\n```\n',
        b'[\n  {"v":1},\n  {"v":2}\n]\n',
    ],
)
def test_records_have_the_file_stem_as_topic_and_no_arrival(tmp_path, content):
    actual = read_envelopes(tmp_path, content)
    assert [(e.topic, e.payload) for e in actual] == [("kiln", b'{"v":1}'), ("kiln", b'{"v":2}')]
    assert all(math.isnan(envelope.arrival) for envelope in actual)


def test_an_array_on_each_line_is_one_payload(tmp_path):
    actual = read_envelopes(tmp_path, b'[{"v":1},{"v":2}]\n[{"v":3}]\n')
    assert [envelope.payload for envelope in actual] == [b'[{"v":1},{"v":2}]', b'[{"v":3}]']


@pytest.mark.parametrize("array", [False, True])
def test_indented_records_are_read_incrementally(tmp_path, array):
    records = [{"v": n, "list": [n, {"a": "]"}]} for n in range(3000)]
    text = "".join(json.dumps(part, indent=1) + "\n" for part in ([records] if array else records))
    assert [json.loads(e.payload) for e in read_envelopes(tmp_path, text.encode())] == records


def test_an_array_may_hold_nan(tmp_path):
    assert Replay(read_envelopes(tmp_path, b'[{"v":1},{"v":NaN},{"v":2}]')).values == [1, 2]


def test_an_invalid_array_reports_its_line(tmp_path):
    with pytest.raises(InputError, match="line 5002: it is not valid JSON"):
        read_envelopes(tmp_path, b"[\n" + b'{"v":1},\n' * 5000 + b'{"v" 2}\n]')


def test_records_listed_newest_first_are_read_backwards(tmp_path):
    text = "".join(f'{{"ts":{START - n},"v":{n},"site":"Süd"}}\n' for n in range(2500))
    assert Replay(read_envelopes(tmp_path, text.encode())).values == list(range(2499, -1, -1))


def test_a_file_of_line_protocol(tmp_path):
    replay = Replay(
        read_envelopes(tmp_path, b"# DML\nm,h=a v=1 1800000000\nm,h=a v=2 1800000010\n")
    )
    assert replay.series == {("kiln[m,h=a]", "v"): [1, 2]}


def test_a_single_senml_pack_is_one_payload(tmp_path):
    replay = Replay(read_envelopes(tmp_path, b'[{"bn":"vat/","n":"a","v":1},{"n":"b","v":2}]'))
    assert replay.series == {("kiln", "vat/a"): [1], ("kiln", "vat/b"): [2]}


def test_a_verbose_capture(tmp_path):
    replay = Replay(read_envelopes(tmp_path, b'home/a 1\nhome/b {"t": 5}\nhome/a 2\n'))
    assert replay.series == {("home/a", "value"): [1, 2], ("home/b", "t"): [5]}


CAPTURED = b'{"tst":1800000000,"topic":"a","retain":"0","payloadlen":1,"payload":"7"}'


@pytest.mark.parametrize(
    "template", [b'oad":"1"}\n%s\n', b'{"tst":18\n%s\n', b"[\n%s\n]", b"# note\n%s,\n"]
)
def test_a_truncated_or_edited_capture(tmp_path, template):
    assert Replay(read_envelopes(tmp_path, template % CAPTURED)).series == {("a", "value"): [7]}


def test_a_capture_gives_topics_arrivals_flags_and_bytes(tmp_path):
    lines = [
        {"tst": "2026-10-02T11:00:00.500000Z+0200", "topic": "a", "retain": 1, "payload": "7"},
        {"tst": 1790931601, "topic": "b", "retain": 0, "payload": None},
        {"tst": "2026-10-02T09:00:02Z", "topic": "c", "payload": {"v": 1}},
        {"tst": 1790931603, "topic": "d", "payload": "BINARY"},
    ]
    text = "".join(json.dumps(line) + "\n" for line in lines) + '{"tst":17'
    *complete, truncated = read_envelopes(
        tmp_path, text.encode().replace(b"BINARY", b"\x81\xa1v\x01")
    )
    assert [(e.topic, e.arrival, e.flags, e.payload) for e in complete] == [
        ("a", 1790931600.5, RETAINED, b"7"),
        ("b", 1790931601, 0, b""),
        ("c", 1790931602, 0, b'{"v": 1}'),
        ("d", 1790931603, 0, b"\x81\xa1v\x01"),
    ]
    assert truncated.payload == b'{"tst":17'


def test_parquet_types_become_plain_cells(tmp_path):
    timestamp = datetime(2024, 7, 1, 12, 0, 0, 250000, tzinfo=UTC)
    first, second = read_parquet_records(
        tmp_path,
        {
            "time": pa.array([timestamp, timestamp], pa.timestamp("ns", "Europe/Berlin")),
            "v": [0.1, math.nan],
            "price": [Decimal("0.30"), None],
            "on": [True, False],
            "mode": pa.array(["eco", "eco"]).dictionary_encode(),
            "rx": [[{"rssi": -97}, {"rssi": -110}], [{"rssi": -95}]],
            "blob": [b"", b""],
            "__index_level_0__": [0, 1],
        },
    )
    assert parse_time(first.pop("time")) == timestamp.timestamp()
    assert first == {
        "v": 0.1,
        "price": 0.3,
        "on": True,
        "mode": "eco",
        "rx.0.rssi": -97,
        "rx.1.rssi": -110,
    }
    assert (second["v"], second["price"], second["rx.1.rssi"]) == (None, None, None)


def test_parquet_dates_follow_the_rules_of_text_tables(tmp_path):
    (split,) = read_parquet_records(tmp_path, {"date": [date(2024, 1, 2)], "time": [time(3, 4)]})
    assert parse_time(split["date"]) == datetime(2024, 1, 2, 3, 4, tzinfo=UTC).timestamp()
    assert read_parquet_records(tmp_path, {"ts": ["31/01/2024"]}) == [{"ts": "2024-01-31T00:00:00"}]


def test_a_truncated_parquet_file_is_rejected(tmp_path):
    path = tmp_path / "kiln.parquet"
    pq.write_table(pa.table({"v": [1.0]}), path)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(InputError, match="damaged"):
        read_chunks(path)
