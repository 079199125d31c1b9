"""How fast does the HTTP source take messages, each with its response after the commit?

`python -m benchmarks.http_speed [--requests 20000]`. Each connection sends its next request when
it has the last response. Messages have nine fields, and each request has an idempotency key.
"""

import argparse
import asyncio
import statistics
import tempfile
import time
from itertools import batched
from pathlib import Path

import psutil

from benchmarks.speed.messages import Feed
from tests.support.brokers import find_free_port
from tests.support.daemons import DaemonProcess

LOADS = ((1, 1), (64, 1), (4, 1000))
"""Connections, and messages in a request."""
FEED = Feed("9 fields")


def build_requests(topic: str, request_count: int, line_count: int) -> list[bytes]:
    """Return `request_count` requests to `topic`, each with `line_count` messages."""
    payloads = [payload for _, payload in FEED.build_messages(request_count * line_count)]
    media_type = "application/x-ndjson" if line_count > 1 else "application/json"
    head = f"POST /{topic} HTTP/1.1\r\nHost: localhost\r\nContent-Type: {media_type}\r\n"
    return [
        f"{head}Idempotency-Key: {index}\r\nContent-Length: {len(body)}\r\n\r\n".encode() + body
        for index, body in enumerate(map(b"\n".join, batched(payloads, line_count, strict=True)))
    ]


async def send_requests(port: int, requests: list[bytes]) -> list[float]:
    """Return the seconds that each of `requests` waited for its response."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    delays = []
    for request in requests:
        start_time = time.perf_counter()
        writer.write(request)
        head = await reader.readuntil(b"\r\n\r\n")
        assert head.startswith(b"HTTP/1.1 204"), head
        delays.append(time.perf_counter() - start_time)
    writer.close()
    return delays


async def send_concurrently(port: int, request_lists: list[list[bytes]]) -> list[float]:
    results = await asyncio.gather(*(send_requests(port, requests) for requests in request_lists))
    return [delay for delays in results for delay in delays]


def measure_load(connection_count: int, line_count: int, request_count: int) -> str:
    """Return the table row of `request_count` requests on each of `connection_count`."""
    request_lists = [
        build_requests(f"plant/{index}", request_count, line_count)
        for index in range(connection_count)
    ]
    port, message_count = find_free_port(), connection_count * request_count * line_count
    with (
        tempfile.TemporaryDirectory() as directory,
        DaemonProcess(Path(directory), f"http://127.0.0.1:{port}", "--target", "f0") as daemon,
    ):
        process = psutil.Process(daemon.ready().process.pid)
        start_cpu, start_time = sum(process.cpu_times()[:2]), time.perf_counter()
        delays = asyncio.run(send_concurrently(port, request_lists))
        daemon.wait_for_messages(message_count)
        seconds = time.perf_counter() - start_time
        cpu_seconds = sum(process.cpu_times()[:2]) - start_cpu
    return (
        f"| {connection_count} | {line_count:,} | {message_count / seconds:,.0f} "
        f"| {message_count / cpu_seconds:,.0f} | {1000 * statistics.median(delays):.1f} ms |"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=20_000, help="in the largest load")
    total = parser.parse_args().requests
    print("| connections | messages in a request | a second | a CPU second | median response |")
    print("|---|---|---|---|---|")
    for (connections, lines), divisor in zip(LOADS, (10, 1, 100), strict=True):
        print(measure_load(connections, lines, max(total // divisor // connections, 1)), flush=True)
