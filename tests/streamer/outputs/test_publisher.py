import json
import queue
from contextlib import contextmanager

import paho.mqtt.client as paho
import zmq
import zmq.auth

from streamer.streams.deferred_streams import MIN_RECORDS
from tests.support.brokers import Broker, find_free_port
from tests.support.daemons import DaemonThread, build_limit_variables
from tests.support.feeds import START, read_rows
from tests.support.programs import wait_until
from tests.support.transports import (
    TIMEOUT_SECONDS,
    bind_zmq_socket,
    build_number_messages,
    send_messages,
)


@contextmanager
def subscribe_to_broker(broker, pattern):
    """A function that gives the next (topic, document) on the pattern."""
    received, client = queue.Queue(), paho.Client(paho.CallbackAPIVersion.VERSION2)
    client.on_subscribe = lambda *_: received.put(None)
    client.on_message = lambda *arguments: received.put(
        (arguments[2].topic, json.loads(arguments[2].payload))
    )
    client.connect(broker.host, broker.port)
    client.subscribe(pattern, qos=1)
    client.loop_start()
    try:
        received.get(timeout=TIMEOUT_SECONDS)
        yield lambda: received.get(timeout=TIMEOUT_SECONDS)
    finally:
        client.disconnect()
        client.loop_stop()


@contextmanager
def connect_pull_socket(port, **options):
    with zmq.Context() as context, context.socket(zmq.PULL) as reader:
        for name, value in {"linger": 0, "rcvtimeo": 1000 * TIMEOUT_SECONDS, **options}.items():
            setattr(reader, name, value)
        reader.connect(f"tcp://127.0.0.1:{port}")
        yield lambda: json.loads(reader.recv_multipart()[1])


def test_each_forecast_is_out_before_its_case_and_is_the_one_scored(tmp_path, broker):
    options = ("--publish", "out", "--predictions", tmp_path / "out.csv")
    forecasts = []
    with (
        DaemonThread(tmp_path, broker.url, *options) as daemon,
        subscribe_to_broker(broker, "out/forecast/#") as receive_document,
    ):
        daemon.ready()
        for n in range(40):
            send_messages(
                broker, [("kiln", json.dumps({"time": START + 60 * n, "heat": n * n % 17}))]
            )
            while n + 1 >= MIN_RECORDS and len(forecasts) <= n:
                topic, forecast = receive_document()
                assert (topic, forecast["case"]) == ("out/forecast/kiln/heat", len(forecasts) + 1)
                forecasts.append(forecast)
        send_messages(
            broker, build_number_messages(0, 3, "end")
        )  # It comes back after all that went before.
        wait_until(lambda: "end" in daemon.get_case_counts())
        assert (daemon.get_case_counts(), daemon.summary()["rejected"]) == (
            {"kiln": 40, "end": 3},
            {},
        )
        assert daemon.get_metric("streamer_messages_total") == 43
    rows = read_rows(tmp_path / "out.csv")[1:40]
    for name in ("prediction", "lower", "upper"):
        scored = [float(row[name]) if row[name] else None for row in rows]
        assert [forecast[name] for forecast in forecasts[:-1]] == scored
    assert forecasts[-2]["lower"] < forecasts[-2]["upper"]
    assert forecasts[-2]["time"] == rows[-1]["time"]


def test_a_prediction_that_waits_is_published_with_its_id_and_interval(tmp_path, broker):
    options = ("--publish", "out", "--target", "minutes", "--prediction", "eta", "--id", "order")
    messages = []
    for n in range(40):
        messages.append(("quoted", json.dumps({"order": f"a{n}", "eta": 30 + n % 7})))
        messages.append(("delivered", json.dumps({"order": f"a{n - 2}", "minutes": 30 + n % 5})))
    with (
        DaemonThread(tmp_path, broker.url, *options, "--ensemble", 2) as daemon,
        subscribe_to_broker(broker, "out/forecast/#") as receive_document,
    ):
        daemon.ready()
        send_messages(broker, messages)
        while (forecast := receive_document()[1])["id"] != "a39":
            assert forecast["prediction"] == 30 + int(forecast["id"][1:]) % 7
    assert forecast["lower"] < forecast["upper"]
    assert "case" not in forecast


def test_events_are_published_and_never_learned(tmp_path, broker):
    with (
        DaemonThread(tmp_path, broker.url, "--publish", "out") as daemon,
        subscribe_to_broker(broker, "out/event/#") as receive_document,
    ):
        daemon.ready()
        send_messages(broker, [("saw", b"%d" % (n % 2 * 10)) for n in range(300)])
        topic, event = receive_document()
        assert topic == "out/event/saw/value"
        assert (
            event
            == {"streamer": "event"} | json.loads(daemon.fetch_page("/api/events"))["events"][0]
        )
        send_messages(broker, build_number_messages(0, 3, "end"))
        wait_until(lambda: "end" in daemon.get_case_counts())
        assert daemon.get_metric("streamer_messages_total") == 303


def test_a_feed_with_a_field_named_streamer_is_not_taken_for_output(tmp_path, broker):
    with DaemonThread(tmp_path, broker.url, "--publish", "out") as daemon:
        daemon.ready()
        send_messages(
            broker,
            [
                *[("live", b'{"streamer":"ada","viewers":3}')] * 3,
                *build_number_messages(0, 3, "end"),
            ],
        )
        wait_until(lambda: "end" in daemon.get_case_counts())
        assert daemon.get_case_counts() == {"live": 3, "end": 3}


def test_a_name_that_is_no_valid_topic_blocks_nothing(tmp_path, broker):
    names = ["a+b#\0\ud7ff", "/" * 500, "plain"]
    with (
        DaemonThread(tmp_path, broker.url, "--publish", "out") as daemon,
        subscribe_to_broker(broker, "out/forecast/#") as receive_document,
    ):
        daemon.ready()
        send_messages(broker, [("t", json.dumps({name: 1})) for name in names])
        assert [receive_document()[1]["target"] for _ in names] == names
        assert "cannot publish" not in daemon.log_text


def test_a_destination_that_is_down_slows_nothing_and_gets_the_newest(tmp_path, broker):
    with Broker(tmp_path) as destination_broker:
        options = (broker.url, "--publish", f"{destination_broker.url}/out")
        with DaemonThread(tmp_path, *options, env=build_limit_variables(publish_queue=5)) as daemon:
            wait_until(lambda: daemon.ready().get_metric("streamer_publish_up") == 1)
            destination_broker.stop()
            wait_until(lambda: daemon.get_metric("streamer_publish_up") == 0)
            send_messages(broker, build_number_messages(0, 12))
            daemon.ready().wait_for_messages(12)
            assert daemon.get_metric("streamer_publish_dropped_total") == 7
            assert "cannot publish" in daemon.log_text
            destination_broker.start()
            wait_until(lambda: daemon.get_metric("streamer_published_total") == 5)


def test_zeromq_carries_class_forecasts_under_curve(tmp_path):
    public, secret = zmq.auth.create_certificates(tmp_path, "server")
    keys = dict(zip(("curve_publickey", "curve_secretkey"), zmq.curve_keypair(), strict=True))
    out = find_free_port()
    destination = f"zmq+push://127.0.0.1:{out}?curve_secret_file={secret}"
    with (
        bind_zmq_socket(zmq.PUSH) as (sender, port),
        DaemonThread(tmp_path, f"zmq+pull://127.0.0.1:{port}", "--publish", destination),
        connect_pull_socket(
            out, curve_serverkey=zmq.auth.load_certificate(public)[0], **keys
        ) as receive_document,
    ):
        for _ in range(MIN_RECORDS):
            sender.send_multipart([b"door", b"ON"])
        forecast = receive_document()
        assert (forecast["stream"], forecast["case"], forecast["prediction"]) == ("door", 1, "1")
        assert 0 < forecast["probability"] <= 1


def test_a_zeromq_loop_back_into_the_source_is_not_learned(tmp_path):
    url = f"://127.0.0.1:{(port := find_free_port())}"
    options = (f"zmq+pull{url}", "--bind", "--publish", f"zmq+push{url}?bind=false")
    with (
        DaemonThread(tmp_path, *options) as daemon,
        zmq.Context() as context,
        context.socket(zmq.PUSH) as sender,
    ):
        sender.connect(f"tcp://127.0.0.1:{port}")
        for sent in range(1, 6):
            sender.send_multipart([b"n", b"%d" % sent])
            expected = sent if sent >= MIN_RECORDS else 0
            wait_until(lambda n=expected: daemon.get_metric("streamer_published_total") >= n)
        assert (daemon.get_case_counts(), daemon.get_metric("streamer_messages_total")) == (
            {"n": 5},
            5,
        )
