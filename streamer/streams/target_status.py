"""What a stream's state says of each of its targets, gathered for a snapshot in one pass."""

import math
from collections.abc import Sequence
from typing import Final

import numpy as np

from engine import read_peak_score, view_slots
from engine.jit import Integers, Records, define_record, jit_entry_point
from streamer.streams.dispatch import estimate_case_interval
from streamer.streams.native import view_record, view_reference
from streamer.streams.state import FIELD_STATE, STREAM_STATE

LAST_READING: Final = define_record(
    receive_time="f8",  # NaN in a file without arrival times, and under `--id`
    rejected_seconds="f8",  # from then to the last record that had the target, usable or not
    interval="f8",  # the mean seconds between readings until then
)
"""The last usable reading, whatever else the stream has received since."""
TARGET_STATUS: Final = define_record(
    last_reading=LAST_READING, case_interval="f8", anomaly_score="f8"
)


def collect_target_status(targets: Sequence[tuple[int, int]], scrape_time: float | None) -> Records:
    """Return a `TARGET_STATUS` for each stream address and field index in `targets`.

    The scores are those of `engine.read_peak_score` at `scrape_time`, and NaN without one.
    """
    statuses = np.zeros(len(targets), TARGET_STATUS)
    if targets:  # An empty daemon must answer while another thread holds the compiler's lock.
        now = math.nan if scrape_time is None else float(scrape_time)
        _collect_status(np.array(targets, np.int64), now, statuses)
    return statuses


@jit_entry_point
def _collect_status(targets: Integers, now: float, statuses: Records) -> None:
    for index in range(len(statuses)):
        stream = view_record(targets[index, 0], STREAM_STATE)
        field = view_reference(stream.fields, FIELD_STATE)[targets[index, 1]]
        status, row_interval = statuses[index], stream.event_time.mean_interval
        status.case_interval = estimate_case_interval(stream, field, row_interval)
        if math.isnan(now):
            status.anomaly_score = math.nan
        elif field.monitor_slot >= 0:
            slot = view_slots(stream.monitors_address)[field.monitor_slot]
            status.anomaly_score = read_peak_score(slot, now)
        reading = status.last_reading
        reading.receive_time = field.reading_receive_time
        reading.rejected_seconds = field.seen_receive_time - field.reading_receive_time
        # The rows since the last reading are left out, or an outage would lengthen the interval.
        row_count = max(field.present_row - field.first_row, 1)
        present_count = max(stream.row_count - field.first_row - field.missed_count, 1)
        reading.interval = max(row_interval * row_count / present_count, stream.window_length)
