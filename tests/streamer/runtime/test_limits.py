"""Each limit, met through a real broker or socket."""

import gc
import itertools
import json
import os
import resource
import sys
import threading
from contextlib import contextmanager

import pytest
import zmq

from engine.limits import MAX_CLASSES
from streamer.pipeline.pipeline import Pipeline
from streamer.runtime.journal_consumer import JournalConsumer
from streamer.runtime.state_format import open_state_directory
from tests.support.daemons import DaemonProcess, DaemonThread, build_limit_variables
from tests.support.feeds import (
    START,
    MemoryCheckpointStore,
    Replay,
    build_message,
    build_settings,
    build_tick,
)
from tests.support.programs import wait_until
from tests.support.transports import bind_zmq_socket, build_number_messages, send_messages

OVER_LIMIT_PAYLOADS = [
    ("payload_too_large", b"1" * (2**20 + 1)),
    ("payload_too_large", b"1" * 50_000_000),
    ("too_deep", b'{"a":' * 33 + b"1" + b"}" * 33),
    ("too_deep", b"[" * 1_000_000),
    ("too_many_fields", json.dumps({f"f{n}": n for n in range(1001)}).encode()),
    ("too_many_fields", b'{"a":[' + b"0," * 500_000 + b"0]}"),
    ("name_too_long", json.dumps({"x" * 500_000: list(range(900))}).encode()),
]


@contextmanager
def start_pull_daemon(directory, *arguments, **limit_values):
    """A daemon, and a function that sends it (topic, payload) pairs and waits for it."""
    with (
        bind_zmq_socket(zmq.PUSH) as (sender, port),
        DaemonThread(
            directory,
            f"zmq+pull://127.0.0.1:{port}",
            *arguments,
            env=build_limit_variables(**limit_values),
        ) as daemon,
    ):

        def push_messages(messages):
            before = daemon.ready().get_metric("streamer_messages_total")
            for topic, payload in messages:
                text = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
                sender.send_multipart([topic.encode(), text])
            daemon.wait_for_messages(before + len(messages))

        yield daemon, push_messages


def test_input_past_the_defaults_is_rejected_under_a_cap_on_memory_and_time(tmp_path, broker):
    with bind_zmq_socket(zmq.PUSH) as (sender, port):
        config = tmp_path / "both.toml"
        config.write_text(f'sources = ["{broker.url}", "zmq+pull://127.0.0.1:{port}"]')
        # Without this, each thread's malloc reserves 64 MB of addresses that it never uses.
        env = os.environ | {"MALLOC_ARENA_MAX": "1"}
        with DaemonProcess(tmp_path, "--config", config, env=env) as daemon:
            daemon.ready()
            memory = int(daemon.get_metric("process_virtual_memory_bytes")) + 200_000_000
            seconds = int(daemon.get_metric("process_cpu_seconds_total")) + 20
            resource.prlimit(daemon.process.pid, resource.RLIMIT_AS, (memory, memory))
            resource.prlimit(daemon.process.pid, resource.RLIMIT_CPU, (seconds, seconds))
            for count, (reason, payload) in enumerate(OVER_LIMIT_PAYLOADS, 1):
                name = f'streamer_rejected_total{{reason="{reason}'
                before = daemon.get_metric(name)
                send_messages(broker, [("t", payload)])
                sender.send_multipart([b"t", payload])
                daemon.wait_for_messages(2 * count)
                assert daemon.get_metric(name) == before + 2
                assert reason in daemon.log_text
            send_messages(broker, build_number_messages(0, 3))
            wait_until(lambda: daemon.get_metric("streamer_cases_total") == 3)


def test_a_payload_past_the_limit_never_reaches_the_journal(tmp_path):
    with start_pull_daemon(tmp_path, payload_bytes=1000) as (daemon, push_messages):
        push_messages([*[("t", b"%-1000d" % 1)] * 3, ("t", b"never" * 10_000)])
        assert (daemon.get_case_counts(), daemon.summary()["rejected"]) == (
            {"t": 3},
            {"payload_too_large": 1},
        )
        assert not [file for file in daemon.state.iterdir() if b"nevernever" in file.read_bytes()]


@pytest.mark.parametrize(
    ("arguments", "limit_values", "messages", "cases", "reason"),
    [
        ((), {"nesting": 2}, [*[{"a": {"b": 1}}] * 3, {"a": {"b": {"c": 1}}}], 3, "too_deep"),
        (
            (),
            {"fields": 2},
            [*[{"a": 1, "b": 1}] * 3, {"a": 1, "b": 1, "c": 1}],
            6,
            "too_many_fields",
        ),
        (
            ("--key", "k"),
            {"streams": 2},
            [{"k": k, "v": 1} for k in "abababca"],
            7,
            "too_many_streams",
        ),
        (
            ("--target", "v"),
            {},
            [{"v": f"word{n}"} for n in [*range(MAX_CLASSES + 1), 0]],
            MAX_CLASSES + 1,
            "too_many_classes",
        ),
        (
            ("--target", "v", "--prediction", "p", "--id", "id"),
            {"waiting_predictions": 2},
            [*({"id": n, "p": 1.5} for n in range(3)), {"id": 1, "v": 1}, {"id": 2, "v": 2}],
            2,
            "prediction_expired",
        ),
    ],
    ids=["nesting", "fields", "streams", "classes", "waiting predictions"],
)
def test_one_past_a_limit_is_rejected_and_the_rest_is_learned(
    tmp_path, arguments, limit_values, messages, cases, reason
):
    with start_pull_daemon(tmp_path, *arguments, **limit_values) as (daemon, push_messages):
        push_messages([("t", message) for message in messages])
        assert daemon.summary()["rejected"] == {reason: 1}
        assert daemon.get_metric("streamer_cases_total") == cases


def test_a_prediction_expires_by_the_clock(tmp_path):
    arguments = ("--target", "v", "--prediction", "p", "--id", "id")
    with start_pull_daemon(tmp_path, *arguments, prediction_wait="1s") as (daemon, push_messages):
        push_messages([("t", {"id": 1, "p": 1.5})])
        wait_until(lambda: daemon.summary()["rejected"] == {"prediction_expired": 1})


def test_a_silent_stream_leaves_the_metrics_and_comes_back_with_its_model(tmp_path):
    feed = [("kiln", {"time": START + 60 * n, "heat": n * n % 17}) for n in range(60)]
    with start_pull_daemon(tmp_path, silent_after="1s") as (daemon, push_messages):
        push_messages(feed[:40])
        wait_until(lambda: 'stream="kiln"' not in daemon.fetch_page("/metrics"))
        push_messages(feed[40:])
    with start_pull_daemon(tmp_path) as (daemon, push_messages):
        push_messages([last := ("kiln", {"time": START + 3600, "heat": 1})])
        assert daemon.summary()["streams"] == Replay([*feed, last]).summary["streams"]


def test_silent_streams_leave_even_while_the_queue_is_always_full(tmp_path, monkeypatch):
    monkeypatch.setattr(
        "streamer.connectors.ingest_queue.IngestQueue.is_full", property(lambda _: True)
    )
    with start_pull_daemon(tmp_path, silent_after="1s") as (daemon, push_messages):
        push_messages(build_number_messages(0, 3))
        wait_until(lambda: not daemon.get_case_counts())
    with open_state_directory(daemon.state) as store:
        assert "stream/n" in store.checkpoints.keys()  # noqa: SIM118


def test_overload_holds_the_broker_back_while_scrapes_are_answered(tmp_path, broker, monkeypatch):
    resume, apply_entries = threading.Event(), JournalConsumer.apply_entries

    def stall_then_apply(consumer, entries):
        while not resume.wait(0.01):
            yield
        yield from apply_entries(consumer, entries)

    monkeypatch.setattr(JournalConsumer, "apply_entries", stall_then_apply)
    with DaemonThread(
        tmp_path, broker.url, env=build_limit_variables(queue_bytes=50_000)
    ) as daemon:
        try:
            daemon.ready()
            send_messages(broker, [("n", b"%-10000d" % n) for n in range(100)])
            wait_until(lambda: daemon.get_metric("streamer_queue_bytes") >= 50_000)
            assert max(daemon.get_metric("streamer_queue_bytes") for _ in range(5)) < 200_000
        finally:
            resume.set()
        daemon.wait_for_messages(100)
        assert (daemon.get_case_counts(), daemon.summary()["rejected"]) == ({"n": 100}, {})


def test_a_stop_abandons_an_entry_that_does_not_end(tmp_path, broker, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(JournalConsumer, "apply_entries", lambda *_: itertools.repeat(None))
        patch.setattr("streamer.runtime.daemon._DRAIN_SECONDS", 0)
        patch.setattr("streamer.runtime.daemon._LAST_ENTRY_SECONDS", 0)
        with DaemonThread(tmp_path, broker.url) as daemon:
            daemon.ready()
            send_messages(broker, build_number_messages(0, 3))
            wait_until(lambda: daemon.get_metric("streamer_journal_bytes"))
    with DaemonThread(tmp_path, broker.url) as daemon:
        daemon.wait_for_messages(3)
        assert daemon.get_case_counts() == {"n": 3}


def test_topics_that_are_used_once_leave_nothing_in_memory(request):
    gc.freeze()  # Collecting what earlier tests left behind would move the count.
    request.addfinalizer(gc.unfreeze)
    pipeline = Pipeline(build_settings({"silent_after": "1m"}), store := MemoryCheckpointStore())

    def churn_topics(hours):
        for hour in hours:
            arrival = START + 3600 * hour
            statuses = [build_message("online", f"status/{hour}/{n}", arrival) for n in range(1100)]
            readings = [build_message("1", f"plant/{hour}/{n}", arrival) for n in range(20)]
            pipeline.process_envelopes([*statuses, *readings, build_tick(arrival + 1800)])
            dict(pipeline.iterate_changes())
            store.discard_uncommitted()
        gc.collect()
        return sys.getallocatedblocks()

    before = churn_topics(range(2))
    assert churn_topics(range(2, 6)) - before < 500
