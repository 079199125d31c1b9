"""`streamer bridge`, between real brokers."""

import random
from contextlib import contextmanager

import pytest
import zmq
from paho.mqtt import publish

from streamer.config.source import SourceOptions
from streamer.connectors.kafka.clients import BrokerError, ClientFactory
from streamer.connectors.kafka.cluster import Cluster
from streamer.connectors.kafka.producing import TransactionalProducer
from streamer.core.addresses import parse_address
from streamer.core.envelope import Envelope
from streamer.core.errors import StreamerError
from streamer.core.message_batch import MessageBatch
from streamer.runtime.kafka.bridge_store import BridgeStore
from tests.support.brokers import needs_mosquitto
from tests.support.kafka_workers import BridgeProcess
from tests.support.programs import wait_until


def read_messages(kafka, topic):
    return [(record.key().decode(), record.value()) for record in kafka.read_records(topic)]


@needs_mosquitto
def test_mqtt_through_kills_loses_and_doubles_nothing(kafka, broker, tmp_path):
    topic, sent = kafka.create_topic(), []
    with BridgeProcess(tmp_path, broker.url, f"{kafka.url}/{topic}") as bridge:
        for _ in range(2):
            messages = [(f"site/{n % 3}", b"%d" % ((len(sent) + n) // 7)) for n in range(500)]
            bridge.kill()
            publish.multiple([(*message, 1) for message in messages], broker.host, broker.port)
            sent += messages
            bridge.crash_after_commit()
            bridge.start()
        wait_until(lambda: len(read_messages(kafka, topic)) >= len(sent))
        assert bridge.stop() == 0
    assert read_messages(kafka, topic) == sent
    assert "skipped redelivered" in bridge.log_text


def test_zeromq_topics_become_keys(kafka, tmp_path):
    topic = kafka.create_topic()
    with zmq.Context() as context, context.socket(zmq.PUSH) as socket:
        url = f"zmq+pull://127.0.0.1:{socket.bind_to_random_port('tcp://127.0.0.1')}"
        with BridgeProcess(tmp_path, url, f"{kafka.url}/{topic}"):
            for frames in ([b"a/b", b"1"], [b"big", b"x" * 950_000], [b"room 2"]):
                socket.send_multipart(frames)
            wait_until(lambda: read_messages(kafka, topic) == [("a/b", b"1"), ("room", b"2")])


def open_store(kafka, topic):
    clients = ClientFactory(parse_address(kafka.url), SourceOptions(url=kafka.url))
    (store := BridgeStore(Cluster(clients), topic, "source")).open_store()
    return store


def build_batch(payload, state_log=b""):
    envelopes = [Envelope("", "t", 1.7e9, 0, payload)]
    return [MessageBatch("", envelopes, state_log=state_log, state_log_retention=3000)]


def test_the_log_survives_and_a_replaced_bridge_stops(kafka):
    topic, log, generator = kafka.create_topic(), b"", random.Random(0)
    first = open_store(kafka, topic)
    for size in (8, 1016, 8, 9000, 1500):
        first.commit_batches(build_batch(b"1", chunk := generator.randbytes(size)))
        log += chunk
        assert first.read_log(3000) == log[-3000:]
    assert open_store(kafka, topic).read_log(3000) == log[-3000:]
    with pytest.raises(BrokerError):
        first.commit_batches(build_batch(b"2"))
    with pytest.raises(StreamerError, match="Another bridge"):
        first.commit_batches(build_batch(b"2"))
    assert read_messages(kafka, topic) == [("t", b"1")] * 5


def test_a_commit_whose_response_was_lost_is_not_repeated(kafka, monkeypatch):
    store = open_store(kafka, topic := kafka.create_topic())
    begin_transaction = TransactionalProducer.begin_transaction

    @contextmanager
    def lose_response(producer):
        with begin_transaction(producer):
            yield
        raise BrokerError("timed out")

    with monkeypatch.context() as patch, pytest.raises(BrokerError):
        patch.setattr(TransactionalProducer, "begin_transaction", lose_response)
        store.commit_batches(build_batch(b"1"))
    for payload in (b"1", b"2"):
        store.commit_batches(build_batch(payload))
    assert read_messages(kafka, topic) == [("t", b"1"), ("t", b"2")]
