"""`streamer state` and `streamer feed` with a Kafka URL."""

import json
import re

from click.testing import CliRunner
from paho.mqtt import publish

from streamer.cli.main import main
from tests.support.brokers import needs_mosquitto
from tests.support.daemons import ForkedDaemon
from tests.support.kafka_workers import BridgeProcess, WorkerGroup, build_records, replay_records
from tests.support.programs import wait_until


def run_command(*arguments, exit_code=0):
    result = CliRunner().invoke(main, list(map(str, arguments)))
    assert result.exit_code == exit_code, result.output
    return result.output if exit_code else result.stdout


def write_table(path, cases):
    rows = (f"{1e9 + 60 * n},d{d},{n % (3 + d)}\n" for n in cases for d in range(6))
    path.write_text("time,device,level\n" + "".join(rows))
    return path


def test_a_state_directory_moves_to_kafka_with_its_learning(kafka, tmp_path):
    topic, export = kafka.create_topic(3), tmp_path / "export"
    table, options = tmp_path / f"{topic}.csv", ("--key", "device")
    run_command("replay", write_table(table, range(50)), *options, "--state", tmp_path / "state")
    run_command("state", "export", "--state", tmp_path / "state", "--out", export)
    with WorkerGroup(kafka, tmp_path, [topic]) as group:
        location = ("--state", kafka.url, "--group", group.name)
        assert "has no state" in run_command("state", "list", *location, exit_code=2)
        output = run_command("state", "import", export, *location, "--topic", topic)
        assert f"{topic}[device=d0] is {topic}/d0, in partition" in output
        run_command("feed", write_table(table, range(50, 90)), kafka.url, *options)
        worker = group.start_worker()
        group.wait_for_messages(240)
        summary = run_command("replay", write_table(table, range(90)), *options, "--json")
        for actual, entry in zip(group.list_streams(), json.loads(summary)["streams"], strict=True):
            assert actual | {"stream": ""} == entry | {"stream": ""}
        assert "Stop them" in run_command("state", "reset", "#", *location, exit_code=2)
        group.stop_worker(worker)

    run_command("state", "reset", f"{topic}/d1", *location)
    rows = json.loads(run_command("state", "list", "--json", *location))["streams"]
    assert {row["stream"]: row["cases"] for row in rows} == {f"{topic}/d{d}": 90 for d in "02345"}
    assert f"stream/{topic}/d1" in run_command("state", "aside", *location)
    run_command("state", "aside", "--clear", *location)
    assert "nothing" in run_command("state", "aside", *location)


def test_a_reset_removes_a_stream_from_every_partition_that_has_it(kafka, tmp_path):
    topic = kafka.create_topic(2)
    records = build_records(topic, 1, range(20))
    kafka.send_records([record | {"partition": n} for n in range(2) for record in records])
    with WorkerGroup(kafka, tmp_path, [topic]) as group:
        location = ("--state", kafka.url, "--group", group.name)
        worker = group.start_worker()
        group.wait_for_messages(40)
        group.stop_worker(worker)
    run_command("state", "reset", f"{topic}/k0", *location)
    assert json.loads(run_command("state", "list", "--json", *location))["streams"] == []


def test_a_group_moves_to_a_topic_with_more_partitions(kafka, tmp_path):
    old, new, export = kafka.create_topic(1), kafka.create_topic(3), tmp_path / "export"
    records = build_records(new, 6, range(60))
    kafka.send_records(build_records(old, 6, range(30)) + records[:180], "consistent")
    with WorkerGroup(kafka, tmp_path, [old]) as group:
        worker = group.start_worker()
        group.wait_for_messages(180)
        group.stop_worker(worker)
        run_command("state", "export", "--state", kafka.url, "--group", group.name, "-o", export)
    with WorkerGroup(kafka, tmp_path, [new]) as group:
        run_command("state", "import", export, "--from-end", "--state", *group.source)
        kafka.send_records(records[180:], "consistent")
        group.start_worker()
        group.wait_for_messages(180)
        assert group.list_streams() == replay_records(records)


def test_feed_keeps_rows_without_a_key_in_order(kafka, tmp_path):
    topic, table = kafka.create_topic(3), write_table(tmp_path / "a b.csv", range(5))
    assert "Sent 30 messages" in run_command("feed", table, kafka.url, "--topic", topic)
    assert [(r.partition(), r.key()) for r in kafka.read_records(topic)] == [(0, None)] * 30
    assert "not a Kafka topic" in run_command("feed", table, kafka.url, exit_code=1)
    arguments = ("feed", table, kafka.url, "--topic", topic, "--key", "devise")
    assert "device" in run_command(*arguments, exit_code=2)


@needs_mosquitto
def test_a_daemon_hands_its_session_and_its_models_to_a_bridge_and_a_group(kafka, broker, tmp_path):
    topic, export = kafka.create_topic(2), tmp_path / "export"
    records = build_records("site", 4, range(90))

    def publish_records(part):
        messages = [(f"site/{record['key']}", record["value"], 1) for record in part]
        publish.multiple(messages, broker.host, broker.port)

    with ForkedDaemon(tmp_path, broker.url) as daemon:
        daemon.ready()
        publish_records(records[:200])
        daemon.wait_for_messages(200)
        daemon.stop()
    publish_records(records[200:])
    run_command("state", "export", "--state", daemon.state, "--out", export)
    client_id = re.search(r'"client_id": "(\w+)"', daemon.log_text)[1]
    with (
        BridgeProcess(tmp_path, broker.url, f"{kafka.url}/{topic}", "--client-id", client_id),
        WorkerGroup(kafka, tmp_path, [topic]) as group,
    ):
        wait_until(lambda: kafka.read_records(topic))
        run_command("state", "import", export, "--state", *group.source)
        group.start_worker()
        group.wait_for_messages(160)
        for actual, entry in zip(group.list_streams(), replay_records(records), strict=True):
            assert actual["stream"] == f"{topic}/{entry['stream']}"
            assert (actual["cases"], actual["baseline_mae"]) == (90, entry["baseline_mae"])
