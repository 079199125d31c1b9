"""Fuzz the MQTT packet reader and the ZeroMQ frame reader, with a fixed seed.

`NUMBA_BOUNDSCHECK=1 STREAMER_CACHE=$(mktemp -d) python -m benchmarks.fuzz_readers [--cases N]`.
The separate cache keeps code that was compiled without bounds checks from being loaded.
"""

import argparse
import asyncio
import random
from contextlib import suppress
from unittest.mock import patch

import numpy as np
import zmq
from structlog.testing import capture_logs

from streamer.config.limits import Limits
from streamer.connectors.ingest_queue import MAX_BATCH_BYTES
from streamer.connectors.polling import Backoff
from streamer.connectors.zeromq.frames import MAX_TOPIC_BYTES, FrameReader
from streamer.core.envelope import OVERSIZE, OWN_OUTPUT, UNFRAMED
from tests.support.source_harness import MemorySourceStateStore, run_source

PAYLOAD_LIMIT = 100
HANG_SECONDS = 60
CANARY = 0xA5


def encode_length(length: int) -> bytes:
    higher, low = divmod(length, 128)
    return bytes([low | 128]) + encode_length(higher) if higher else bytes([low])


def encode_packet(first_byte: int, body: bytes) -> bytes:
    return bytes([first_byte]) + encode_length(len(body)) + body


def generate_packets(generator: random.Random, is_v5: bool) -> list[bytes]:
    """Return a valid session: a CONNACK, then publishes and control packets."""

    def encode_properties(*choices: bytes) -> bytes:
        data = b"".join(choice for choice in choices if generator.random() < 0.2)
        return encode_length(len(data)) + data if is_v5 else b""

    limits = (b"\x21\0\1", b"\x24\0", b"\x13\0\0", b"\x27\0\0\0\5", b"\x11\0\0\0\0", b"\x28\0")
    packets = [
        encode_packet(0x20, bytes([generator.random() < 0.9, 0]) + encode_properties(*limits))
    ]
    for packet_id in range(1, generator.randint(2, 12)):
        topic = generator.choice([b"", b"a/b", b"spBv1/0/x", b"\xff+#\0", b"/" * 5000])
        flags = generator.choice([0, 1, 2, 3, 4, 10, 10])
        id_bytes = generator.choice([packet_id, packet_id, 65535]).to_bytes(2) if flags & 6 else b""
        size = generator.choices([0, 1, PAYLOAD_LIMIT, PAYLOAD_LIMIT + 1, 140_000], [9] * 4 + [1])[
            0
        ]
        header = len(topic).to_bytes(2) + topic + id_bytes + encode_properties(b"\x03\0\1x")
        suback = b"\0\1" + encode_properties() + generator.choice([b"\0", b"\1", b"\x80"])
        others = [b"\xd0\0", encode_packet(0x90, suback)]
        others += [encode_packet(generator.randrange(256), generator.randbytes(packet_id - 1))]
        packets += [encode_packet(0x30 | flags, header + b"1" * size)]
        packets += [packet for packet in others if generator.random() < 0.1]
    return packets


def mutate_packets(generator: random.Random, packets: list[bytes]) -> bytes:
    for _ in range(generator.randint(0, 3)):
        index = generator.randrange(len(packets))
        packet, start = packets[index], generator.randint(0, min(len(packets[index]), 12))
        inserted = generator.choice([b"", b"\0", b"\xff" * 4, generator.randbytes(1), packets[0]])
        packets[index] = packet[:start] + inserted + packet[start + generator.choice([0, 1, 99]) :]
    return b"".join(packets)


async def fuzz_mqtt(seed: int, case_count: int, protocol: str) -> int:
    """Serve a source `case_count` corrupt sessions. Return how many messages it accepted.

    Raises if the source crashes, or does not reconnect after a session.
    """
    generator, connections = random.Random(seed), asyncio.Queue()
    server = await asyncio.start_server(lambda *pair: connections.put_nowait(pair), "127.0.0.1")
    url = f"mqtt://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    state, limits = MemorySourceStateStore(), Limits(payload_bytes=PAYLOAD_LIMIT)
    with patch.multiple(Backoff, INITIAL_SECONDS=0, MAX_SECONDS=0), capture_logs():
        try:
            async with run_source(url, state, limits, protocol=protocol) as harness:
                for _ in range(case_count):
                    data = mutate_packets(generator, generate_packets(generator, protocol == "5"))
                    cuts = sorted(generator.randint(0, min(len(data), 500)) for _ in range(2))
                    chunks = [data[: cuts[0]], data[cuts[0] : cuts[1]], data[cuts[1] :]]
                    async with asyncio.timeout(HANG_SECONDS):
                        await send_chunks(*await connections.get(), chunks)
        finally:
            server.close()
            server.abort_clients()
    assert all(len(envelope.payload) <= PAYLOAD_LIMIT for envelope in harness.envelopes)
    return len(harness.envelopes)


async def send_chunks(
    reader: asyncio.StreamReader, writer: asyncio.StreamWriter, chunks: list[bytes]
) -> None:
    with suppress(OSError):
        await reader.read(1)
        for chunk in chunks:
            writer.write(chunk)
            await writer.drain()
            await asyncio.sleep(0.0001)
        writer.write_eof()
        await reader.read()
    writer.close()


def decode_frames(frames: list[bytes], limit: int) -> tuple[str, int, bytes]:
    """Return the topic, flags and payload that the message `frames` must give."""
    first, *others = frames
    topic = first[:MAX_TOPIC_BYTES].decode(errors="replace") if others else ""
    payload = max(reversed(others), key=len, default=first)
    if len(payload) > limit:
        return topic, OVERSIZE, b""
    return topic, 0 if others else UNFRAMED, payload


def fuzz_zeromq(seed: int, case_count: int) -> int:
    """Compare `case_count` runs of random messages with `decode_frames`. Return their number."""
    generator, message_count = random.Random(seed), 0
    with (
        zmq.Context() as context,
        context.socket(zmq.PUSH) as sender,
        context.socket(zmq.PULL) as receiver,
    ):
        sender.hwm = receiver.hwm = sender.linger = 0
        sender.bind("inproc://fuzz")
        receiver.connect("inproc://fuzz")
        for _ in range(case_count):
            limit = generator.choice([1, 40, MAX_TOPIC_BYTES, MAX_TOPIC_BYTES + 1, 200_000])
            reader, size = FrameReader(limit), generator.choice([1, 5000, MAX_BATCH_BYTES])
            # libzmq writes through a pointer, which no bounds check covers.
            guarded = np.full(len(reader._payloads) + 300_000, CANARY, np.uint8)
            reader._payloads = guarded[: len(reader._payloads)]
            messages = [generate_frames(generator, limit) for _ in range(generator.randint(1, 40))]
            for frames in messages:
                sender.send_multipart(frames)
            actual = []
            while (received := reader.read_messages(receiver, size)).received_count:
                actual += zip(received.topics, received.flags, received.payloads, strict=True)
            expected = [decode_frames(frames, limit) for frames in messages]
            assert actual == [e for e in expected if not e[2].startswith(OWN_OUTPUT)]
            assert (guarded[len(reader._payloads) :] == CANARY).all()
            message_count += len(messages)
    return message_count


def generate_frames(generator: random.Random, limit: int) -> list[bytes]:
    sizes = [0, 1, 32, 33, 34, limit - 1, limit, limit + 1, MAX_TOPIC_BYTES, 2 * MAX_TOPIC_BYTES]
    frames = []
    for size in generator.choices(sizes, k=generator.randint(1, 5)):
        prefix = generator.choice([*OWN_OUTPUT, generator.randbytes(8), b"\0", b"topic "])
        frames.append(prefix.ljust(size, bytes([generator.randrange(128)]))[:size])
    return frames


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=5000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    for version in ("5", "3.1.1"):
        count = asyncio.run(fuzz_mqtt(arguments.seed, arguments.cases, version))
        print(f"MQTT {version}: {arguments.cases:,} sessions, {count:,} messages accepted")
    count = fuzz_zeromq(arguments.seed, arguments.cases)
    print(f"ZeroMQ: {arguments.cases:,} runs, {count:,} messages")
