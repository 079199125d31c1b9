"""One worker against a real broker: what it reads, reports, refuses and writes."""

import csv
import json
import signal

import pytest
from click.testing import CliRunner
from confluent_kafka import TopicPartition
from confluent_kafka.admin import NewPartitions

from streamer.cli.main import main
from streamer.core.envelope import OWN_OUTPUT
from streamer.pipeline.pipeline import Pipeline
from tests.support.daemons import DaemonThread, ForkedDaemon, build_limit_variables
from tests.support.kafka import LOGIN
from tests.support.kafka_workers import QUICK_FAILOVER, WorkerGroup, build_records, replay_records
from tests.support.programs import wait_until


def test_records_become_streams_by_topic_and_key(kafka, tmp_path):
    topic, env = kafka.create_topic(2), build_limit_variables(payload_bytes=100)
    keys = [(0, None), (1, None), (0, "é/1"), (1, b"\0\xff")]
    records = [
        {"topic": topic, "partition": partition, "key": key, "value": str(case)}
        for case in range(5)
        for partition, key in keys
    ]
    skipped = [None, OWN_OUTPUT[0], "1" * 101]
    kafka.send_records(records + [{"topic": topic, "key": "a", "value": v} for v in skipped])
    with WorkerGroup(kafka, tmp_path, [topic], env=env) as group:
        worker = group.start_worker().ready()
        group.wait_for_messages(21)
        names = ("", "/partition-1", "/é/1", "/0x00ff")
        assert worker.get_case_counts() == {topic + name: 5 for name in names}
        assert worker.summary()["rejected"] == {"payload_too_large": 1}
        assert json.loads(worker.fetch_page(f"/api/stream?stream={topic}"))["cases"] == 5
        wait_until(lambda: worker.get_metric("streamer_consumer_lag_records") == 0)
    result = CliRunner().invoke(main, ["probe", kafka.url, "--topic", topic])
    assert f"{topic}/partition-1" in result.stdout


def test_labels_join_predictions_of_another_topic(kafka, tmp_path):
    topics = [kafka.create_topic(2), kafka.create_topic(2)]
    records = [
        {
            "topic": topic,
            "key": f"k{n % 5}",
            "value": json.dumps({"id": n, field: n % 7 + delay}),
            "timestamp": 1_700_000_000_000 + 10 * n + delay,
        }
        for n in range(600)
        for topic, field, delay in zip(topics, "py", (0, 1), strict=True)
    ]
    kafka.send_records(records)
    env = build_limit_variables(queue_bytes=20_000)
    options = ("--target=y", "--prediction=p", "--id=id")
    with WorkerGroup(kafka, tmp_path, topics, *options, env=env) as group:
        group.start_worker()
        group.wait_for_messages(len(records))
        assert [(entry["cases"], entry["mae"]) for entry in group.list_streams()] == [(120, 1)] * 5
        assert group.list_streams() == replay_records(
            records, target=("y",), prediction="p", id="id"
        )


def test_a_successor_repeats_the_windows_of_a_silent_partition(kafka, tmp_path):
    topic = kafka.create_topic()

    def send_reading(value):
        kafka.send_records([{"topic": topic, "key": "door", "value": str(value)}])

    def read_cases(name):
        with (tmp_path / name).open() as file:
            return list(csv.DictReader(file))

    with WorkerGroup(kafka, tmp_path, [topic], "--every=1s", *QUICK_FAILOVER) as group:
        first = group.start_worker("--predictions", tmp_path / "first.csv").ready()
        for value in range(3):
            send_reading(value)
        wait_until(lambda: len(read_cases("first.csv")) >= 2)  # Only the clock closes these.
        send_reading(9)
        wait_until(lambda: read_cases("first.csv")[-1]["actual"] == "9.0")
        group.stop_worker(first, signal.SIGKILL)
        group.source = (kafka.url, "--topic", topic, "--group", f"{topic}-new")  # No checkpoint.
        group.start_worker("--predictions", tmp_path / "new.csv")
        expected = read_cases("first.csv")
        wait_until(lambda: len(read_cases("new.csv")) >= len(expected))
        assert read_cases("new.csv")[: len(expected)] == expected


def test_lost_records_and_added_partitions_are_reported(kafka, tmp_path):
    topic = kafka.create_topic()
    kafka.send_records(build_records(topic, 1, range(10)))
    with WorkerGroup(kafka, tmp_path, [topic]) as group:
        worker = group.start_worker()
        group.wait_for_messages(10)
        group.stop_worker(worker)
        kafka.send_records(build_records(topic, 1, range(10, 30)))
        (deletion,) = kafka.admin.delete_records([TopicPartition(topic, 0, 17)]).values()
        deletion.result()
        worker = group.start_worker()
        group.wait_for_messages(23)
        assert worker.get_metric("streamer_likely_lost_messages_total") == 7
        assert "retention deleted unread records" in worker.fetch_page("/api/overview")

        kafka.admin.create_partitions([NewPartitions(topic, 2)])[topic].result()
        assert worker.process.wait(120) == 2
        assert f"partition count of {topic} changed from 1 to 2" in worker.log_text
        worker = group.start_worker()
        assert worker.process.wait(120) == 2
        assert "has 2 partitions, but the group" in worker.log_text
        group.source = (kafka.url, "--group", group.name, "--topic", kafka.create_topic())
        worker = group.start_worker()
        assert worker.process.wait(120) == 2
        assert f"reads the topic {topic}" in worker.log_text


def test_a_record_that_crashes_is_set_aside(kafka, tmp_path, monkeypatch):
    topic, process_envelopes = kafka.create_topic(), Pipeline.process_envelopes

    def crash_on_payload(pipeline, envelopes):
        process_envelopes(pipeline, envelopes)
        assert all(envelope.payload != b"crash" for envelope in envelopes)

    monkeypatch.setattr(Pipeline, "process_envelopes", crash_on_payload)
    records = build_records(topic, 2, range(20))
    kafka.send_records([*records[:9], records[9] | {"value": "crash"}, *records[9:]])
    with WorkerGroup(kafka, tmp_path, [topic], process_class=DaemonThread) as group:
        worker = group.start_worker()
        wait_until(lambda: worker.summary()["rejected"] == {"set_aside": 1})
        group.wait_for_messages(41)
        assert group.list_streams() == replay_records(records)
    arguments = ["state", "aside", "--state", kafka.url, "--group", group.name]
    assert f"message/{topic}/k1" in CliRunner().invoke(main, arguments).stdout


def test_outputs_and_a_reload_under_eviction(kafka, tmp_path):
    topic, published = kafka.create_topic(2), kafka.create_topic()
    (config := tmp_path / "streamer.toml").write_text('target = "x"')
    options = ("--config", config, "--publish", published, "--events", tmp_path / "events.jsonl")
    env = build_limit_variables(memory_bytes=600_000)
    with WorkerGroup(kafka, tmp_path, [topic], *options, env=env) as group:
        worker = group.start_worker().ready()
        kafka.send_records(build_records(topic, 8, range(80)))
        group.wait_for_messages(640)
        assert worker.get_metric("streamer_evicted_streams") > 0
        config.write_text('target = ["x", "y"]')
        worker.process.send_signal(signal.SIGHUP)
        wait_until(lambda: worker.get_metric("streamer_config_reloads_total"))
        kafka.send_records(build_records(topic, 8, range(80, 90)))
        group.wait_for_messages(720)
        assert [entry["cases"] for entry in group.list_streams()] == [90, 10] * 8
        history = json.loads(worker.fetch_page(f"/api/history?stream={topic}/k3&target=x"))
        assert len(history["model"]["position"]) == 90
        events = json.loads(worker.fetch_page("/api/events"))["events"]
        assert group.stop_worker(worker) == 0
    assert len((tmp_path / "events.jsonl").read_text().splitlines()) == len(events) > 0
    keys = [record.key().decode() for record in kafka.read_records(published)]
    assert keys.count(f"forecast/{topic}/k3/x") == 90


def test_sasl_over_tls_and_no_secret_is_shown(kafka, tmp_path):
    topic = kafka.create_topic()
    kafka.send_records(build_records(topic, 1, range(5)))
    files = [f"--{name.replace('_', '-')}={path}" for name, path in kafka.tls_options.items()]
    for password in (LOGIN[1], "wrong-secret"):
        url = kafka.secure_url.replace("//", f"//{LOGIN[0]}:{password}@")
        with ForkedDaemon(tmp_path, url, "--topic", topic, "--group", topic, *files) as worker:
            if password == LOGIN[1]:
                worker.wait_for_messages(5)
            else:
                worker.wait_until_not_ready("Invalid username or password")
            pages = map(worker.fetch_page, ("/readyz", "/metrics", "/api/overview"))
            assert password not in "".join([*pages, worker.log_text])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "needs --topic"),
        (["--topic", "plant/#"], "not a Kafka topic"),
        (["--topic=t", "--group", "a b"], "--group needs"),
        (["--topic=t", "--kafka-option", "isolation.level=read_uncommitted"], "cannot set"),
        (["--topic=t", "--kafka-option", "no.such=secret"], "No such configuration property"),
        (["--topic=t", "--username", "ada"], "no password"),
    ],
)
def test_invalid_options_are_refused(arguments, message):
    result = CliRunner().invoke(main, ["run", "kafka://127.0.0.1:1", *arguments])
    assert (result.exit_code, message in result.stderr) == (2, True)
    assert "secret" not in result.stderr


@pytest.mark.parametrize(
    "command", ["run", "probe", "state list --state", "bridge mqtt://127.0.0.1:1"]
)
def test_a_url_names_the_missing_extra(command, monkeypatch):
    monkeypatch.setattr("streamer.connectors.kafka.extra.find_spec", lambda name: None)
    result = CliRunner().invoke(main, [*command.split(), "kafka://127.0.0.1:1"])
    assert (result.exit_code, "[kafka]" in result.stderr) == (2, True)


def test_a_join_needs_equal_partition_counts(kafka, tmp_path):
    topics = [kafka.create_topic(1), kafka.create_topic(2)]
    with WorkerGroup(kafka, tmp_path, topics, "--join", f"{topics[1]}/+") as group:
        worker = group.start_worker()
        assert worker.process.wait(120) == 2
        assert "need equal partition counts" in worker.log_text
