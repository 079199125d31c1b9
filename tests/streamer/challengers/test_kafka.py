"""A Kafka worker's partitions share each challenger's process, and hand over its state."""

import json

from tests.support.challengers import PREFIX
from tests.support.kafka_workers import WorkerGroup, replay_records


def test_a_successor_continues_each_partitions_challengers_and_slices(kafka, tmp_path):
    topic, name = kafka.create_topic(2), PREFIX + "Stateful"
    records = [
        {
            "topic": topic,
            "key": f"k{n % 4}",
            "value": json.dumps({"y": n % 7, "s": n % 3}),
            "timestamp": 1_700_000_000_000 + 10 * n,
        }
        for n in range(400)
    ]
    options = "--target=y", "--slice=s", f"--challenger={name}"
    with WorkerGroup(kafka, tmp_path, [topic], *options) as group:
        kafka.send_records(records[:200])
        worker = group.start_worker()
        group.wait_for_messages(200)
        assert group.stop_worker(worker) == 0
        kafka.send_records(records[200:])
        group.start_worker()
        group.wait_for_messages(400)
        streams = group.list_streams()
    models = [entry.pop("models")[0] for entry in streams]
    assert [(model["scored"], model["afresh_at"]) for model in models] == [(99, None)] * 4
    assert streams == replay_records(records, target=("y",), slice=("s",))
