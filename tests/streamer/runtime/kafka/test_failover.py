"""Workers that are killed, paused, added and removed, against a real broker."""

import random
import signal

import pytest
from confluent_kafka import ConsumerGroupTopicPartitions
from paho.mqtt import publish

from streamer.config.source import SourceOptions
from streamer.connectors.kafka.blob_partition import CHUNK_BYTES
from streamer.connectors.kafka.producing import FencedError
from streamer.runtime.kafka.group import Group, PartitionCheckpoints
from tests.support.brokers import needs_mosquitto
from tests.support.kafka_workers import (
    QUICK_FAILOVER,
    BridgeProcess,
    WorkerGroup,
    build_records,
    replay_records,
)
from tests.support.programs import wait_until


def test_kills_a_pause_and_rescaling_end_equal_to_a_replay(kafka, tmp_path):
    topic, records = kafka.create_topic(4), []

    def send_cases():
        start = len(records) // 12
        records.extend(batch := build_records(topic, 12, range(start, start + 60)))
        kafka.send_records(batch)

    with WorkerGroup(kafka, tmp_path, [topic], *QUICK_FAILOVER) as group:
        send_cases()  # A new group starts at the earliest offset.
        first = group.start_worker()
        group.wait_for_messages(len(records))
        second = group.start_worker()
        send_cases()
        group.wait_until_balanced(4)
        group.wait_for_messages(len(records))
        assert group.list_streams() == replay_records(records)
        assert all(0 < len(worker.summary()["streams"]) < 24 for worker in group.workers)

        group.workers.remove(first)
        first.process.send_signal(signal.SIGSTOP)
        send_cases()
        group.wait_for_messages(len(records))
        assert group.stop_worker(second) == 0
        first.process.send_signal(signal.SIGCONT)
        group.workers.append(first)
        send_cases()
        group.wait_for_messages(len(records))

        third = group.start_worker()
        group.wait_until_balanced(4)
        send_cases()
        group.stop_worker(first, signal.SIGKILL)
        group.wait_for_messages(len(records))
        assert group.list_streams() == replay_records(records)
        assert group.stop_worker(third) == 0

    request = [ConsumerGroupTopicPartitions(group.name)]
    committed = kafka.admin.list_consumer_group_offsets(request)[group.name].result()
    assert sum(partition.offset for partition in committed.topic_partitions) == len(records)


@pytest.fixture
def open_checkpoints(kafka):
    topic, opened = kafka.create_topic(), []
    group = Group(SourceOptions(url=kafka.url, topic=(topic,), group=topic))
    group.prepare_topics()

    def open_partition():
        opened.append(checkpoints := PartitionCheckpoints(group, 0))
        checkpoints.fence_writers()
        list(checkpoints.read_checkpoint())
        return checkpoints

    yield open_partition
    for checkpoints in opened:
        checkpoints.close()


def commit_blob(checkpoints, data):
    checkpoints.store.stage_blobs([("stream/a#0", data)])
    checkpoints.commit_changes()


def test_a_former_owner_cannot_overwrite_its_successor(open_checkpoints):
    commit_blob(former := open_checkpoints(), b"first")
    commit_blob(open_checkpoints(), b"second")
    with pytest.raises(FencedError):
        commit_blob(former, b"stale")
    assert open_checkpoints().store.get("stream/a#0") == b"second"


def test_a_blob_can_exceed_the_message_limit_and_shrink(kafka, open_checkpoints):
    checkpoints = open_checkpoints()
    for size in (9 * CHUNK_BYTES + 1, 2 * CHUNK_BYTES, 5, 0):
        commit_blob(checkpoints, data := random.Random(size).randbytes(size))
        checkpoints = open_checkpoints()
        assert checkpoints.store.get("stream/a#0") == (data or None)
    topic = checkpoints._group.checkpoint_topic
    compacted = {record.key(): record.value() for record in kafka.read_records(topic)}
    assert [key for key, value in compacted.items() if value and b"stream" in key] == []


@needs_mosquitto
def test_a_bridge_and_a_worker_survive_a_restart_of_kafka(kafka, broker, tmp_path):
    def publish_cases(cases):
        publish.multiple([("kiln", str(case), 1) for case in cases], broker.host, broker.port)

    with WorkerGroup(kafka, tmp_path, ["restarted"], *QUICK_FAILOVER) as group:
        worker = group.start_worker()
        worker.wait_until_not_ready("the topic restarted does not exist")
        bridge = group.enter_context(BridgeProcess(tmp_path, broker.url, f"{kafka.url}/restarted"))
        publish_cases(range(100))
        group.wait_for_messages(100)
        kafka.stop()
        try:
            publish_cases(range(100, 200))
            wait_until(lambda: not worker.get_metric("streamer_source_up"))
        finally:
            kafka.start()
        wait_until(lambda: worker.get_case_counts() == {"restarted/kiln": 200})
        assert (bridge.stop(), worker.ready().stop()) == (0, 0)
    assert [int(record.value()) for record in kafka.read_records("restarted")] == list(range(200))
