"""A real Kafka broker in KRaft mode, on loopback ports.

TEST_KAFKA_HOME names the directory of its jars, which `.ci/run` fills from `kafka-pom.xml`.
"""

import asyncio
import itertools
import os
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from tests.support.brokers import create_certificates, find_free_port, wait_until_listening
from tests.support.programs import wait_until

HOME = os.environ.get("TEST_KAFKA_HOME")
LOGIN = ("ada", "kafka-secret")
TIMEOUT_SECONDS = 120
_JAVA_OPTIONS = ("-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC")
_CLUSTER_ID = "c3RyZWFtZXItdGVzdHMtMQ"


class KafkaBroker:
    """It keeps its files in `directory`. `url` is open to all, and `secure_url` needs TLS with a
    client certificate (`tls_options`) and SASL (`LOGIN`)."""

    def __init__(self, directory):
        self.directory = Path(directory)
        self._ports = [find_free_port() for _ in range(3)]
        self.address = f"127.0.0.1:{self._ports[0]}"
        self.url = f"kafka://{self.address}"
        self.secure_url = f"kafkas://127.0.0.1:{self._ports[1]}"
        self._topic_numbers = itertools.count()

    def __enter__(self):
        self.tls_options = create_certificates(self.directory)
        self._config = self._write_config()
        arguments = ("format", "--cluster-id", _CLUSTER_ID, "--config", self._config)
        assert self._run_java("kafka.tools.StorageTool", *arguments).wait() == 0
        self.start()
        return self

    def __exit__(self, *error):
        self.stop()

    def start(self):
        self.process = self._run_java("kafka.Kafka", self._config)
        wait_until_listening(self.process, self._ports[0], self.directory / "kafka.log")
        self.admin = AdminClient(self.client_config)
        self.admin.list_topics(timeout=TIMEOUT_SECONDS)

    def stop(self):
        self.admin = None
        self.process.kill()
        self.process.wait()

    @property
    def client_config(self):
        return {"bootstrap.servers": self.address, "log_level": 0}

    def create_topic(self, partition_count=1, name=None):
        """Return the name of a new topic."""
        name = name or f"topic{next(self._topic_numbers)}"
        self.admin.create_topics([NewTopic(name, partition_count)])[name].result()
        wait_until(lambda: self.count_partitions(name) == partition_count)
        return name

    def count_partitions(self, topic):
        metadata = self.admin.list_topics(timeout=TIMEOUT_SECONDS).topics.get(topic)
        return len(metadata.partitions) if metadata else 0

    def send_records(self, records, partitioner="murmur2"):
        """Send `records`, each a dictionary of the arguments of `Producer.produce`."""
        config = {"partitioner": partitioner, "enable.idempotence": True}
        with Producer(
            self.client_config | config | {"queue.buffering.max.messages": 0}
        ) as producer:
            for record in records:
                producer.produce(**record)
            assert producer.flush(TIMEOUT_SECONDS) == 0

    def read_records(self, topic, max_count=None):
        """Return the committed records of `topic`, ordered by partition and offset."""
        remaining, records = set(range(self.count_partitions(topic))), []
        config = {"group.id": "test", "enable.partition.eof": True, "enable.auto.commit": False}
        with closing(Consumer(self.client_config | config)) as consumer:
            consumer.assign([TopicPartition(topic, n, OFFSET_BEGINNING) for n in remaining])
            while remaining and len(records) != max_count:
                record = consumer.poll(TIMEOUT_SECONDS)
                if record.error() is None:
                    records.append(record)
                else:
                    assert record.error().code() == KafkaError._PARTITION_EOF
                    remaining.discard(record.partition())
        return sorted(records, key=lambda record: (record.partition(), record.offset()))

    def _run_java(self, *arguments):
        with (self.directory / "kafka.log").open("a") as log:
            command = ["java", *_JAVA_OPTIONS, "-cp", f"{HOME}/*", *arguments]
            return subprocess.Popen(command, stdout=log, stderr=log, cwd=self.directory)

    def _write_config(self):
        directory, (plain, secure, controller) = self.directory, self._ports
        # Java reads only PKCS #8 keys.
        command = ["openssl", "pkcs8", "-topk8", "-nocrypt", "-in", directory / "server.key"]
        key = subprocess.run(command, capture_output=True, check=True).stdout
        (directory / "keystore.pem").write_bytes(key + (directory / "server.pem").read_bytes())
        listeners = f"PLAINTEXT://127.0.0.1:{plain},SASL_SSL://127.0.0.1:{secure}"
        login_module = "org.apache.kafka.common.security.plain.PlainLoginModule"
        properties = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "log.dirs": directory / "data",
            "listeners": f"{listeners},CONTROLLER://127.0.0.1:{controller}",
            "advertised.listeners": listeners,
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": f"1@127.0.0.1:{controller}",
            "listener.security.protocol.map": "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,"
            "SASL_SSL:SASL_SSL",
            "sasl.enabled.mechanisms": "PLAIN",
            "listener.name.sasl_ssl.plain.sasl.jaas.config": f"{login_module} required "
            f'user_{LOGIN[0]}="{LOGIN[1]}";',
            "listener.name.sasl_ssl.ssl.client.auth": "required",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": directory / "keystore.pem",
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": directory / "ca.pem",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 1000,
            "log.cleaner.dedupe.buffer.size": 8 << 20,
            "log.retention.ms": -1,
            "num.io.threads": 2,
            "num.network.threads": 1,
        }
        path = directory / "server.properties"
        path.write_text("".join(f"{name}={value}\n" for name, value in properties.items()))
        return path


class KafkaPeer:
    """A sink's peer. A topic's first level names the Kafka topic, hence `topic_prefix`."""

    def __init__(self, broker, is_secure):
        self._broker, self._topic = broker, broker.create_topic()
        self.url, self.options, self.topic_prefix = broker.url, {}, f"{self._topic}/"
        if is_secure:
            self.url = broker.secure_url
            self.options = broker.tls_options | {"username": LOGIN[0], "password": LOGIN[1]}

    async def receive_messages(self, count):
        records = []
        async with asyncio.timeout(TIMEOUT_SECONDS):
            while len(records) < count:
                records = await asyncio.to_thread(self._broker.read_records, self._topic, count)
        return [(record.key().decode(), record.value()) for record in records]


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    """One broker for the session, so each test needs topics and groups of its own."""
    if not HOME:
        pytest.skip("TEST_KAFKA_HOME is not set")
    with KafkaBroker(tmp_path_factory.mktemp("kafka")) as running_broker:
        yield running_broker
