import json

import pytest

from tests.support.brokers import Broker, needs_mosquitto
from tests.support.daemons import DaemonThread, ForkedDaemon
from tests.support.feeds import START
from tests.support.programs import wait_until
from tests.support.transports import send_messages


def build_readings(start, stop):
    return [("kiln", json.dumps({"time": START + n, "heat": n % 7})) for n in range(start, stop)]


def wait_for_loss(daemon, size):
    wait_until(lambda: daemon.get_metric("streamer_likely_lost_messages_total"))
    assert daemon.get_metric("streamer_likely_lost_messages_total") == size
    assert daemon.get_metric("streamer_likely_losses_total") == 1
    assert "messages were likely lost" in daemon.log_text
    assert f"about {size} messages were likely lost" in daemon.fetch_page("/api/overview")


@needs_mosquitto
def test_a_full_queue_is_reported_with_its_size(tmp_path):
    with Broker(tmp_path, config=[]) as broker:
        with DaemonThread(tmp_path, broker.url) as daemon:
            daemon.ready()
            send_messages(broker, build_readings(0, 20))
            daemon.wait_for_messages(20)
        send_messages(broker, build_readings(20, 1220))
        with DaemonThread(tmp_path, broker.url) as daemon:
            wait_until(lambda: daemon.get_metric("streamer_likely_losses_total"))
            send_messages(broker, build_readings(1220, 1221))
            wait_for_loss(daemon, 200)
            assert "caught up" not in daemon.log_text


def test_the_size_of_a_lost_session_comes_from_the_times(tmp_path, broker):
    with DaemonThread(tmp_path, broker.url) as daemon:
        daemon.ready()
        send_messages(broker, build_readings(0, 20))
        daemon.wait_for_messages(20)
    broker.stop()
    broker.start()
    with DaemonThread(tmp_path, broker.url) as daemon:
        daemon.ready()
        send_messages(broker, build_readings(320, 325))
        wait_for_loss(daemon, 300)


@pytest.mark.parametrize("committed", [True, False])
def test_a_kill_on_rabbitmq_miscounts_no_repeated_reading(tmp_path, rabbitmq, committed):
    readings = [(topic := tmp_path.name, "ON")] * 35
    crash_point = "between commit and acknowledgement" if committed else "before a commit"
    with ForkedDaemon(tmp_path, rabbitmq.url, "--topic", topic) as daemon:
        # In a session's very first messages, new packet ids equal the original ones.
        daemon.ready()
        send_messages(rabbitmq, [(topic, "OFF")])
        daemon.wait_for_messages(1)
        daemon.stop()
        send_messages(rabbitmq, readings)
        daemon.start(("tests.support.fault_injection", crash_point, "2"))
        wait_until(lambda: not daemon.is_running)
        send_messages(rabbitmq, [(topic, b"\xff")])  # Its rejection marks the end.
        daemon.start().ready()
        wait_until(lambda: daemon.get_metric("streamer_rejected_total"))
        assert daemon.get_metric("streamer_messages_total") == len(readings) + 2
