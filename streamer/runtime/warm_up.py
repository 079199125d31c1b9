"""Have numba compile every entry point, or load it from its cache, before a message needs it."""

import numpy as np

from engine import get_model_detail
from streamer.config.settings import Settings
from streamer.config.stream import StreamOptions
from streamer.core.envelope import Envelope
from streamer.history.encoding import decode_entries, encode_entries
from streamer.history.entries import summarize_runs
from streamer.history.log import GROUP_SIZE, partition_log
from streamer.pipeline.pipeline import Pipeline
from streamer.reporting.history_view import HistoryView
from streamer.reporting.snapshot import take_snapshot
from streamer.streams.monitors import UNMONITORED_ROWS

_JOINED = StreamOptions(target=("y",), prediction="p", id="id")
_COMPARED = StreamOptions(target=("y",), prediction="p", other_predictions=("q",))


def load_compiled_code(settings: Settings | None = None) -> None:
    """Run a small pipeline. The first run blocks for a minute or two, so call it in a thread.

    The code for challengers and slices is loaded unless `settings` have neither.
    """
    streams = [settings.defaults, *dict(settings.topics).values()] if settings else [_COMPARED]
    if any(options.challenger_names or options.slice for options in streams):
        compared = Pipeline(Settings(defaults=_COMPARED))
        compared.process_envelopes([Envelope("", "t", 0, 0, b'{"y":true,"p":1,"q":1}')] * 2)
        take_snapshot(compared)
    pipeline = Pipeline(Settings(topics=(("joined", _JOINED), ("#", StreamOptions(every="1s")))))
    pipeline.keep_history()
    for time in range(UNMONITORED_ROWS + 3):
        payload = b'{"id":%d,"y":1,"p":1}' % time
        pipeline.process_envelopes([Envelope("", t, time, 0, payload) for t in ("joined", "other")])
    pipeline.finish_input()
    take_snapshot(pipeline, scrape_time=0.0)
    target_model = pipeline.get_target_models()[0]
    get_model_detail(target_model.model)
    HistoryView(pipeline, target_model.stream, target_model).read_range(0, 1, [])
    decode_entries(encode_entries(summarize_runs(np.zeros((1, 1, 2)), 1)))
    partition_log(np.array([[0, 2, 0, 0], [GROUP_SIZE, 2, 0, 0]], float).ravel(), 2)
