"""Times that are converted a block at a time: local formats, a header's zone, and captures."""

import json
import sys
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from streamer.core.envelope import RETAINED, TRUNCATED
from streamer.core.timestamps import parse_time
from streamer.files.chunks import BLOCK_ROWS
from streamer.files.reader import open_feed

BERLIN = ZoneInfo("Europe/Berlin")
SUMMER_TIME_END = datetime(2024, 10, 27, 1, tzinfo=UTC)
START = datetime(2024, 1, 13, tzinfo=UTC)


@pytest.fixture(autouse=True)
def allow_small_typed_files(monkeypatch):
    monkeypatch.setattr("streamer.files.reader.MIN_TYPED_TEXT_BYTES", 1)


def write_lines(tmp_path, lines):
    path = tmp_path / "kiln.txt"
    path.write_text("".join(f"{line}\n" for line in lines))
    return path


def read_times(path):
    with open_feed(path) as feed:
        return [parse_time(row[0]) for chunk in feed for row in chunk.rows]


@pytest.mark.parametrize("is_newest_first", [False, True])
@pytest.mark.parametrize("series_count", [1, 3])
@pytest.mark.parametrize("step_seconds", [2, 900, 3600])
def test_a_header_zone_resolves_the_repeated_hour(
    tmp_path, step_seconds, series_count, is_newest_first
):
    steps = range(-2 * BLOCK_ROWS - 1, 2 * BLOCK_ROWS)
    times = [SUMMER_TIME_END + timedelta(seconds=step_seconds * step) for step in steps]
    times = [time for time in times for _ in range(series_count)]
    rows = [f"{time.astimezone(BERLIN):%Y-%m-%d %H:%M:%S},1.5" for time in times]
    path = write_lines(tmp_path, ["time (CET),temp", *(rows[::-1] if is_newest_first else rows)])
    assert read_times(path) == [time.timestamp() for time in times]


@pytest.mark.parametrize(
    ("header", "template"),
    [
        ("time", "%d/%m/%Y %H:%M"),
        ("time", "%m/%d/%Y %I:%M %p"),
        ("time", "%d-%b-%Y %H:%M:%S"),
        ("date,time", "%d.%m.%Y,%H:%M"),
        ("time_utc", "%Y-%m-%d %H:%M:%S"),
    ],
)
def test_no_python_runs_for_each_row_of_local_times(tmp_path, header, template):
    def count_calls(row_count):
        times = [START + timedelta(minutes=10 * index) for index in range(row_count)]
        path = write_lines(tmp_path, [f"{header},temp", *(f"{t:{template}},1.5" for t in times)])
        assert read_times(path) == [time.timestamp() for time in times]
        events = []
        with open_feed(path) as feed:
            sys.setprofile(lambda _frame, event, _argument: events.append(event))
            try:
                list(feed)
            finally:
                sys.setprofile(None)
        return events.count("call")

    assert count_calls(12 * BLOCK_ROWS) - count_calls(4 * BLOCK_ROWS) < BLOCK_ROWS


def test_an_irregular_time_does_not_change_the_others_of_its_block(tmp_path):
    cells = ["13/01/2024 23:00", "13/01/2024 24:00", "unknown", "14/01/2024"]
    path = write_lines(tmp_path, ["time,temp", *(f"{cell},1" for cell in cells)])
    midnight = START.timestamp() + 86_400
    assert read_times(path) == [midnight - 3600, midnight, None, midnight]


@pytest.mark.parametrize(
    "timestamps",
    [
        ["2024-01-13T01:00:00.000000Z+0100", "2024-01-12T19:00:00Z-0500", "2024-01-13T00:00:00Z"],
        [START.timestamp(), "1705104000", "1705104000"],
        [START.timestamp(), "1705104000", "2024-01-13T00:00:00Z"],
    ],
)
def test_a_capture_keeps_each_arrival_time_and_flag(tmp_path, timestamps):
    members = [{}, {"retain": 1}, {"payload": "{", "payloadlen": 9}]
    lines = [
        json.dumps({"tst": timestamp, "topic": "a", "payload": "1"} | member)
        for timestamp, member in zip(timestamps, members, strict=True)
    ]
    with open_feed(write_lines(tmp_path, lines)) as feed:
        (envelopes,) = feed
    assert [envelope.arrival for envelope in envelopes] == [START.timestamp()] * 3
    assert [envelope.flags for envelope in envelopes] == [0, RETAINED, TRUNCATED]
