import heapq
import random

import numpy as np
import pytest

from streamer.connectors.kafka.reader import RecordRun
from streamer.core.envelope import Envelope
from streamer.runtime.kafka.inputs import InputBuffer, take_merged_records


def fetch_records(buffer, log, count):
    start, end = buffer.fetch_offset, min(buffer.fetch_offset + count, len(log))
    times = np.array([envelope.arrival for envelope in log[start:end]])
    buffer.add_run(RecordRun(("t", 0), log[start:end], np.arange(start, end), times, end))


@pytest.mark.parametrize("seed", range(20))
def test_the_order_does_not_depend_on_how_fetches_interleave(seed):
    generator = random.Random(seed)
    logs = [
        [Envelope("", name, n // 3 + generator.randrange(3), 0, b"%d" % n) for n in range(size)]
        for name, size in (("a", 90), ("b", generator.randrange(120)), ("c", 0))
    ]
    buffers, merged = [InputBuffer(0) for _ in logs], []
    for _ in range(400):
        index = generator.randrange(3)
        fetch_records(buffers[index], logs[index], generator.randrange(12))
        for buffer, log in zip(buffers, logs, strict=True):
            buffer.set_end_offset(len(log))
        merged += take_merged_records(buffers, generator.randrange(1, 9))[0]
    assert merged == list(heapq.merge(*logs, key=lambda envelope: envelope.arrival))
    assert [buffer.next_offset for buffer in buffers] == list(map(len, logs))


def test_a_label_waits_for_a_prediction_that_was_written_before_it():
    buffers = predictions, labels = InputBuffer(0), InputBuffer(0)
    prediction, label = Envelope("", "p", 1.0, 0, b""), Envelope("", "l", 2.0, 0, b"")
    fetch_records(labels, [label], 1)
    for ends in ((0, 1), (1, 1), (1, 1)):  # The first query saw only the later record.
        predictions.set_end_offset(ends[0])
        labels.set_end_offset(ends[1])
        assert take_merged_records(buffers, 10)[0] == []
    fetch_records(predictions, [prediction], 1)
    assert take_merged_records(buffers, 10)[0] == [prediction, label]
