import csv
import json
import signal
from concurrent.futures import ThreadPoolExecutor

import paho.mqtt.client as paho
import pytest
import zmq

import streamer
from tests.support.brokers import find_free_port
from tests.support.daemons import ForkedDaemon
from tests.support.feeds import START, Replay, read_rows
from tests.support.programs import wait_until
from tests.support.transports import (
    bind_zmq_socket,
    build_number_messages,
    publish_messages,
    send_messages,
    wait_until_async,
)


def build_readings(start, stop, topics=("kiln", "oven")):
    return [
        (topic, json.dumps({"time": START + 60 * n, "heat": n * n % 17, "load": n % 5}))
        for n in range(start, stop)
        for topic in topics
    ]


def write_config(directory, text):
    (path := directory / "streamer.toml").write_text(text)
    return path


def reload_daemon(daemon, text):
    """Replace the config with `text`, send SIGHUP, and wait until the reload has ended."""
    count = daemon.get_metric("streamer_config_reloads_total")
    write_config(daemon.state.parent, text)
    daemon.process.send_signal(signal.SIGHUP)
    wait_until(lambda: daemon.get_metric("streamer_config_reloads_total") > count)
    daemon.ready()


def get_notes(daemon):
    return " ".join(json.loads(daemon.fetch_page("/api/overview"))["health"]["notes"])


def test_reloads_under_load_lose_and_repeat_no_message(tmp_path, broker):
    messages, predictions = build_readings(0, 1000), tmp_path / "out.csv"
    configs = [
        'topic = ["kiln", "oven"]',
        'topic = ["kiln", "oven", "other"]\npublish = "out"',
        "lr = 0",
        'topic = ["kiln", "oven"]\nkeepalive = 20\n[limits]\nstreams = 50',
    ]
    arguments = broker.url, "--config", write_config(tmp_path, configs[0])
    with (
        ForkedDaemon(tmp_path, *arguments, "--predictions", predictions) as daemon,
        ThreadPoolExecutor(1) as sender,
    ):
        daemon.ready()
        for index, start in enumerate(range(0, len(messages), 250)):
            sent = sender.submit(send_messages, broker, messages[start : start + 250])
            daemon.wait_for_messages(start + 1)
            reload_daemon(daemon, configs[(index + 1) % len(configs)])
            sent.result()
        daemon.wait_for_messages(len(messages))
        expected = Replay(messages)
        assert daemon.get_metric("streamer_messages_total") == len(messages)
        assert daemon.summary()["streams"] == expected.summary["streams"]
        assert daemon.stop() == 0
    with open(predictions, newline="") as file:
        assert sorted(csv.reader(file))[:-1] == sorted(list(r.values()) for r in expected.rows)


def test_a_change_of_filters_loses_no_qos_0_message(tmp_path, broker):
    config = write_config(tmp_path, 'topic = ["n", "old"]')
    with ForkedDaemon(tmp_path, broker.url, "--config", config) as daemon:
        daemon.ready()
        client = paho.Client(paho.CallbackAPIVersion.VERSION2)
        client.connect(broker.host, broker.port)
        wait_until(lambda: client.loop() == 0 and client.is_connected())
        write_config(tmp_path, 'topic = ["n", "new"]')
        daemon.process.send_signal(signal.SIGHUP)
        sent_count = 0
        while sent_count < 100_000 and not daemon.get_metric("streamer_config_reloads_total"):
            for _ in range(20):
                client.publish("n", str(sent_count % 7))
                sent_count += 1
        wait_until(lambda: daemon.log_text.count("source connected") == 2)
        for topic in 3 * ["old", "new", "n"]:
            client.publish(topic, "1")
        daemon.wait_for_messages(sent_count + 6)
        client.disconnect()  # An earlier close could reset the connection, with messages unread.
        assert daemon.get_case_counts() == {"n": sent_count + 3, "new": 3}
        assert "caught up" not in daemon.log_text and "skipped" not in daemon.log_text


def test_a_zeromq_source_stays_connected_through_reloads(tmp_path):
    with bind_zmq_socket(zmq.PUSH) as (sender, port):
        arguments = f"zmq+pull://127.0.0.1:{port}", "--config", write_config(tmp_path, "")
        with ForkedDaemon(tmp_path, *arguments) as daemon, ThreadPoolExecutor(1) as thread:
            daemon.ready()
            frames = [[b"n", b"%d" % (number % 7)] for number in range(30_000)]
            sent = thread.submit(lambda: list(map(sender.send_multipart, frames)))
            for number in range(3):
                reload_daemon(daemon, f"missing = [{-number - 1}]")
            sent.result()
            daemon.wait_for_messages(len(frames))
            assert daemon.get_case_counts() == {"n": len(frames)}
            assert daemon.log_text.count("source connected") == 1


def test_a_bad_config_is_reported_and_leaves_the_old_one_running(tmp_path, broker):
    failures = {
        "target = [": "is not valid TOML",
        'traget = "heat"': "unknown key 'traget'",
        'model = "absent.model"': "there is no model or file",
        f'events = "{tmp_path}/absent/events.jsonl"': "Cannot write events",
        f'username = "a"\npassword_file = "{tmp_path}/absent"': "absent",
        'publish = "out/#"': "no wildcard",
    }
    config = write_config(tmp_path, 'target = "heat"')
    with ForkedDaemon(tmp_path, broker.url, "--config", config) as daemon:
        daemon.ready()
        assert daemon.get_metric("streamer_config_last_reload_successful") == 1
        for index, (text, reason) in enumerate(failures.items()):
            reload_daemon(daemon, text)
            assert reason in get_notes(daemon) and reason in daemon.log_text
            assert daemon.get_metric("streamer_config_last_reload_successful") == 0
            send_messages(broker, build_readings(5 * index, 5 * index + 5))
        daemon.wait_for_messages(60)
        expected = Replay(build_readings(0, 30), target=["heat"])
        assert daemon.summary()["streams"] == expected.summary["streams"]
        assert daemon.log_text.count("source connected") == 1
        reload_daemon(daemon, 'target = "heat"')
        assert daemon.get_metric("streamer_config_last_reload_successful") == 1
        assert "reload" not in get_notes(daemon)


@pytest.mark.parametrize("restart_config", ["missing = [4]", ""])
def test_a_crash_replays_each_message_under_the_config_that_handled_it(
    tmp_path, broker, restart_config
):
    predictions, config = tmp_path / "out.csv", write_config(tmp_path, "")
    daemon = ForkedDaemon(tmp_path, broker.url, "--config", config, "--predictions", predictions)
    with daemon:
        daemon.ready()
        send_messages(broker, build_readings(0, 34))
        daemon.wait_for_messages(68)
        reload_daemon(daemon, "missing = [4]")
        send_messages(broker, build_readings(34, 68))
        daemon.wait_for_messages(136)
        summary, rows = daemon.summary(), read_rows(predictions)
        assert daemon.get_metric("streamer_journal_bytes") > 0
    assert [row["cases"] for row in summary["streams"] if row["target"] == "heat"] == [64, 64]
    write_config(tmp_path, restart_config)
    with daemon:
        assert daemon.ready().summary()["streams"] == summary["streams"]
    assert read_rows(predictions) == rows


def test_settings_that_need_a_restart_are_named_and_the_others_apply(tmp_path, broker):
    zeromq = f'[[sources]]\nname = "z"\nurl = "zmq+pull://127.0.0.1:{find_free_port()}"\n'
    mqtt = f'[[sources]]\nname = "m"\nurl = "{broker.url}"\n'
    with ForkedDaemon(tmp_path, "--config", write_config(tmp_path, zeromq)) as daemon:
        daemon.ready()
        reload_daemon(daemon, f"{zeromq}bind = true\n{mqtt}[limits]\nqueue_bytes = 100000")
        assert "Restart to apply the change of limits.queue_bytes, the source z." in get_notes(
            daemon
        )
        assert daemon.get_metric("streamer_config_restart_required") == 1
        send_messages(broker, build_number_messages(0, 3))
        daemon.wait_for_messages(3)
        assert daemon.get_case_counts() == {"m/n": 3}
        reload_daemon(daemon, mqtt)
        assert daemon.get_metric("streamer_config_restart_required") == 0
        assert 'streamer_source_up{source="z"}' not in daemon.fetch_page("/metrics")


def test_a_reload_reopens_an_output_file_that_was_moved_away_and_a_crash_repeats_no_line(
    tmp_path, broker
):
    predictions, config = tmp_path / "out.csv", write_config(tmp_path, "")
    with ForkedDaemon(tmp_path, broker.url, "--config", config, "--predictions", predictions) as d:
        d.ready()
        send_messages(broker, build_number_messages(0, 5))
        d.wait_for_messages(5)
        rotated = predictions.rename(tmp_path / "out.1.csv")
        reload_daemon(d, "")
        send_messages(broker, build_number_messages(5, 8))
        d.wait_for_messages(8)
    with d:
        d.ready()
    cases = [[int(row["case"]) for row in read_rows(path)] for path in (rotated, predictions)]
    assert cases == [[0, 1, 2, 3, 4], [5, 6, 7]]


async def test_an_attached_daemon_reloads_and_keeps_its_callbacks(tmp_path, broker):
    config, forecasts = write_config(tmp_path, 'target = "heat"'), []
    options = {"config": config, "state": tmp_path / "state", "listen": "127.0.0.1:0"}
    async with streamer.attach(broker.url, on_forecast=forecasts.append, **options) as daemon:
        write_config(tmp_path, 'target = "load"')
        assert await daemon.reload()
        await daemon.ready()
        await publish_messages(broker, build_readings(0, 4, ["kiln"]))
        await wait_until_async(lambda: len(forecasts) == 4)
        assert {forecast["target"] for forecast in forecasts} == {"load"}
        write_config(tmp_path, "target = 1 2")
        assert not await daemon.reload()
        write_config(tmp_path, "")
        pending = daemon.reload()
    assert pending.cancelled()
