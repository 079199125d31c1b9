"""Each fault shows in the log, the metrics and /readyz, and ends without a restart."""

import asyncio
import json
import os
import resource
import subprocess
import sys
from pathlib import Path

import pytest
import zmq

from streamer.storage.database import Database
from tests.support.brokers import Broker
from tests.support.daemons import DaemonProcess, DaemonThread, ForkedDaemon, build_limit_variables
from tests.support.programs import run_process, wait_until
from tests.support.transports import (
    TcpProxy,
    bind_zmq_socket,
    build_number_messages,
    publish_messages,
    send_messages,
)


def check_source_is_down(daemon, reason):
    daemon.wait_until_not_ready(reason)
    assert (daemon.get_metric("streamer_source_up"), daemon.get_metric("streamer_ready")) == (0, 0)
    assert any("source down" in line and reason in line for line in daemon.log_text.splitlines())
    assert daemon.fetch_page("/healthz") == "alive\n"


def test_a_broker_that_is_absent_at_the_start_is_waited_for(tmp_path, broker):
    broker.stop()
    with DaemonThread(tmp_path, broker.url) as daemon:
        check_source_is_down(daemon, "Connection refused")
        broker.start()
        assert daemon.ready().get_metric("streamer_source_up") == 1


def test_a_broker_restart(tmp_path, broker):
    with DaemonThread(tmp_path, broker.url) as daemon:
        daemon.ready()
        send_messages(broker, build_number_messages(0, 10))
        daemon.wait_for_messages(10)
        broker.stop()
        check_source_is_down(daemon, "Connection refused")
        broker.start()
        daemon.ready()
        assert "the broker kept no session" in daemon.log_text
        send_messages(
            broker, build_number_messages(0, 10)
        )  # The same payloads under the same packet ids.
        daemon.wait_for_messages(20)
        assert daemon.get_case_counts() == {"n": 20}


async def test_a_half_open_connection(tmp_path, broker):
    async with TcpProxy(broker) as proxy:
        with DaemonThread(tmp_path, proxy.url, "--keepalive", 2) as daemon:
            await asyncio.to_thread(daemon.ready)
            proxy.to_broker = False
            await publish_messages(broker, build_number_messages(0, 5))
            await asyncio.to_thread(daemon.wait_for_messages, 5)
            proxy.from_broker = False
            await publish_messages(broker, build_number_messages(5, 10))
            await asyncio.to_thread(check_source_is_down, daemon, "Keep alive timeout")
            proxy.restore_forwarding()
            await publish_messages(broker, build_number_messages(0, 3, "end"))
            await asyncio.to_thread(wait_until, lambda: "end" in daemon.get_case_counts())
            assert daemon.get_case_counts() == {"n": 10, "end": 3}


def test_a_rejected_subscription_leaves_the_other_filters_working(tmp_path):
    with (
        Broker(tmp_path, allowed_filter="open") as broker,
        DaemonThread(tmp_path, broker.url, "--topic", "open", "--topic", "shut") as daemon,
    ):
        check_source_is_down(daemon, "refused the subscription to shut")
        send_messages(broker, build_number_messages(0, 3, "open"))
        daemon.wait_for_messages(3)
        assert daemon.get_case_counts() == {"open": 3}


def test_wrong_credentials(tmp_path):
    with Broker(tmp_path, login=("ada", "right")) as broker:
        url = broker.url.replace("//", "//ada:rotated@")
        with DaemonThread(tmp_path, url) as daemon:
            check_source_is_down(daemon, "refused the credentials")
            broker.stop()
            broker.login = ("ada", "rotated")
            broker.start()
            assert daemon.ready().get_metric("streamer_source_up") == 1


def test_feeds_that_promise_no_delivery_are_named(tmp_path, broker):
    with DaemonThread(tmp_path, broker.url) as daemon:
        daemon.ready()
        send_messages(broker, build_number_messages(0, 5))
        daemon.wait_for_messages(5)
        assert "QoS 0" not in daemon.log_text
        send_messages(broker, build_number_messages(5, 10), qos=0)
        daemon.wait_for_messages(10)
        assert daemon.get_case_counts() == {"n": 10}
        assert daemon.log_text.count("QoS 0") == 1
        assert "QoS 0" in daemon.fetch_page("/api/overview")
    with (
        bind_zmq_socket(zmq.PUB) as (_, port),
        DaemonThread(tmp_path, f"zmq+sub://127.0.0.1:{port}") as daemon,
    ):
        assert "PUB/SUB" in daemon.ready().log_text


@pytest.fixture
def simulated_disk(monkeypatch):
    """Set `full`, and SQLite cannot grow the store."""

    class Disk:
        full = False

    transaction = Database.begin_transaction

    def begin_limited_transaction(database):
        with database._write_lock:
            database._writer.execute(f"PRAGMA max_page_count = {1 if Disk.full else 1 << 30}")
        return transaction(database)

    monkeypatch.setattr(Database, "begin_transaction", begin_limited_transaction)
    return Disk


def test_a_checkpoint_that_finds_no_space_is_tried_again(
    tmp_path, broker, simulated_disk, monkeypatch
):
    monkeypatch.setattr(
        "streamer.runtime.journal_consumer.JournalConsumer.is_checkpoint_due", lambda _: True
    )
    with DaemonThread(tmp_path, broker.url) as daemon:
        daemon.ready()
        simulated_disk.full = True
        send_messages(broker, build_number_messages(0, 5))
        daemon.wait_until_not_ready("disk is full")
        assert daemon.get_metric("streamer_journal_bytes") > 0
        simulated_disk.full = False
        daemon.wait_for_messages(5)
        wait_until(lambda: daemon.get_metric("streamer_journal_bytes") == 0)
    with DaemonThread(tmp_path, broker.url) as daemon:
        assert daemon.ready().get_case_counts() == {"n": 5}


def test_an_eviction_that_finds_no_space_loses_nothing(tmp_path, broker, simulated_disk):
    messages = [(f"t{n}", b"%d" % value) for value in range(4) for n in range(3)]
    with DaemonThread(tmp_path, broker.url, env=build_limit_variables(memory_bytes=1)) as daemon:
        daemon.ready()
        send_messages(broker, messages[:6])
        daemon.wait_for_messages(6)
        simulated_disk.full = True
        send_messages(broker, messages[6:])
        daemon.wait_until_not_ready("disk is full")
        simulated_disk.full = False
        daemon.ready().wait_for_messages(12)
        assert json.loads(daemon.fetch_page("/api/stream?stream=t0&target=value"))["cases"] == 4
        assert json.loads(daemon.fetch_page("/api/history?stream=t0&target=value"))
    with DaemonThread(tmp_path, broker.url) as daemon:
        assert daemon.ready().get_case_counts() == {"t0": 4, "t1": 4, "t2": 4}


def limit_file_size(daemon, enabled=True):
    """To SQLite, a cap on the size of files is a full disk."""
    size = Path(daemon.state, "state.db-wal").stat().st_size
    limit = size if enabled else resource.RLIM_INFINITY
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))


def test_a_full_disk_stops_the_acknowledgements_and_loses_nothing(tmp_path, broker):
    def fill_and_send(messages):
        limit_file_size(daemon)
        send_messages(broker, messages)
        daemon.wait_until_not_ready("Cannot use .*state.db")

    with ForkedDaemon(tmp_path, broker.url) as daemon:
        daemon.ready()
        send_messages(broker, build_number_messages(0, 10))
        daemon.wait_for_messages(10)
        fill_and_send(build_number_messages(10, 20))
        assert daemon.get_metric("streamer_store_up") == 0
        assert daemon.get_metric("streamer_store_failures_total") > 0
        assert "store failing" in daemon.log_text
        assert daemon.get_case_counts() == {"n": 10}
        limit_file_size(daemon, False)
        daemon.ready().wait_for_messages(20)

        fill_and_send(build_number_messages(20, 30))
        assert daemon.stop() == 1
        assert "Traceback" not in daemon.log_text
    with DaemonThread(tmp_path, broker.url) as daemon:
        daemon.wait_for_messages(
            30
        )  # The broker still has the last ten: they were not acknowledged.
        assert daemon.get_case_counts() == {"n": 30}


@pytest.mark.parametrize("has_state", [False, True])
def test_a_start_on_a_full_disk_waits_and_says_why(tmp_path, broker, has_state):
    if has_state:
        with DaemonThread(tmp_path, broker.url) as daemon:
            daemon.ready()
    daemon = ForkedDaemon(tmp_path, broker.url)
    try:
        daemon.start(("tests.support.fault_injection", "on a full disk", "0"))
        daemon.wait_until_not_ready("Cannot use .*state.db")
        assert daemon.get_metric("streamer_store_up") == 0
        assert "store failing" in daemon.log_text
        limits = (resource.RLIM_INFINITY, resource.RLIM_INFINITY)
        resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, limits)
        daemon.ready()
        send_messages(broker, build_number_messages(0, 5))
        wait_until(lambda: daemon.get_case_counts() == {"n": 5})
    finally:
        daemon.kill()


def test_a_start_that_waits_for_space_can_be_stopped(tmp_path, broker):
    daemon = ForkedDaemon(tmp_path, broker.url)
    try:
        daemon.start(("tests.support.fault_injection", "on a full disk", "0"))
        daemon.wait_until_not_ready("Cannot use .*state.db")
    finally:
        assert daemon.stop() == 1
    assert "Traceback" not in daemon.log_text


def test_a_log_that_cannot_be_written_stops_nothing(tmp_path, broker):
    daemon = DaemonProcess(tmp_path, broker.url)
    daemon.state.with_name("daemon.log").touch()
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "streamer", "run", *daemon.command_options]
    with run_process(command, stderr=writer, stdin=subprocess.DEVNULL) as daemon.process:
        os.close(writer)
        daemon.ready()
        send_messages(broker, [("n", b"{"), *build_number_messages(0, 3)])
        daemon.wait_for_messages(4)
        assert daemon.get_case_counts() == {"n": 3}
