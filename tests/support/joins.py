"""What the rows of a feed hold in their joined columns."""

import math
from collections import defaultdict

from streamer.pipeline.executor import Executor
from streamer.pipeline.pipeline import Pipeline
from tests.support.feeds import START, build_message, build_settings

HOUR = 3600


class RowRecorder(Executor):
    def __init__(self):
        super().__init__()
        self.recorded = defaultdict(list)

    def flush_rows(self):
        for index in range(len(self.rows)):
            group, columns, values = self.get_row(index)
            row = {n: v for n, v in zip(columns, values, strict=True) if not math.isnan(v)}
            self.recorded[group.stream.name].append(row)
        super().flush_rows()


class JoinedRows:
    def __init__(self, envelopes, settings=None, **options):
        recorder = RowRecorder()
        self.pipeline = Pipeline(settings or build_settings(**options), executor=recorder)
        self.pipeline.process_envelopes(envelopes)
        self.pipeline.finish_input()
        self.rows, self.notices = recorder.recorded, self.pipeline.get_notices()
        self.rejected = self.pipeline.rejections.counts

    def get_column(self, name, stream="power"):
        return [row.get(name) for row in self.rows[stream]]


def build_reading(topic, hour, arrival_hour=None, **fields):
    """A record stamped `hour` hours after the start, which by default arrives at that time."""
    arrival = START + HOUR * (hour if arrival_hour is None else arrival_hour)
    return build_message({"time": START + HOUR * hour, **fields}, topic, arrival)
