"""Feeds for the history's tests, and what its view returns."""

import math
import random

from streamer.files.chunks import TableChunk
from streamer.reporting.history_view import HistoryView
from streamer.reporting.views import find_page

START = 1_767_225_600.0  # 2026-01-01T00:00:00Z
INTERVAL = 60


def get_case_time(case):
    return START + INTERVAL * case


def build_kiln_chunk(cases, stuck_cases=(), spike_case=None, is_timed=True):
    """Return a table of `cases`, whose input `flow` repeats one value in `stuck_cases`."""
    noise = random.Random(cases.start).gauss
    columns = {
        "time": [get_case_time(case) for case in cases],
        "temp": [round(900 + 20 * math.sin(case / 9) + noise(0, 1), 2) for case in cases],
        "gas": [round(noise(5, 1), 2) for case in cases],
        "flow": [7.5 if case in stuck_cases else round(noise(7, 1), 2) for case in cases],
    }
    if spike_case in cases:
        columns["temp"][spike_case - cases.start] = 1234.5
    if not is_timed:
        del columns["time"]
    return TableChunk(tuple(columns), list(columns.values()))


def open_view(pipeline, stream, target=None, horizon=None):
    group, target_model = find_page(pipeline, stream, target, horizon)
    return HistoryView(pipeline, group.stream, target_model)


def read_tables(pipeline, stream, start=-math.inf, end=math.inf, fields=(), **names):
    return open_view(pipeline, stream, **names).read_range(start, end, fields)
