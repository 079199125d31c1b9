"""The HTTP source in the daemon, in `probe` and in `attach`."""

import asyncio
import os
import socket
import subprocess
import sys
import tomllib
from contextlib import closing
from http.client import HTTPConnection

import aiohttp

import streamer
from benchmarks.crashes import is_lossless
from benchmarks.http_crashes import plan_kills, run_trial
from streamer.connectors.http.idempotency import ENTRY_BYTES
from streamer.runtime.state_format import open_state_directory
from tests.streamer.runtime.test_security import SECRET, collect_visible_text
from tests.support.brokers import find_free_port
from tests.support.daemons import DaemonThread, ForkedDaemon
from tests.support.programs import run_process, wait_until
from tests.support.transports import wait_until_async


def post_message(port, body, headers):
    with closing(HTTPConnection("127.0.0.1", port, timeout=120)) as connection:
        connection.request("POST", "/kiln", body, headers)
        return connection.getresponse().status


def test_retries_across_ten_kills_lose_and_double_nothing(tmp_path):
    result = run_trial(tmp_path, plan_kills(10, seed=0), kind=ForkedDaemon)
    assert is_lossless(result), result
    assert result["replayed"] > 0


def test_the_stored_keys_are_bounded_and_the_latest_survive_a_checkpoint(tmp_path):
    port, env = find_free_port(), {"STREAMER_IDEMPOTENCY_KEYS": "5"}
    url = f"http://127.0.0.1:{port}"
    for numbers in (range(20), range(15, 22)):
        with DaemonThread(tmp_path, url, env=env) as daemon:
            daemon.ready()
            for number in numbers:
                assert post_message(port, f"{number}", {"Idempotency-Key": f"{number}"}) == 204
            daemon.wait_for_messages(numbers.stop)
            assert daemon.get_case_counts() == {"kiln": numbers.stop}
    with open_state_directory(daemon.state) as store:
        assert len(store.get_source_state(url).read_log(1 << 20)) == 5 * ENTRY_BYTES


def test_the_token_is_never_exposed_even_by_a_malformed_request(tmp_path):
    port = find_free_port()
    env = os.environ | {"STREAMER_TOKEN": SECRET, "STREAMER_LOG_LEVEL": "debug"}
    with ForkedDaemon(tmp_path, f"http://127.0.0.1:{port}", env=env) as daemon:
        daemon.ready()
        assert post_message(port, "1", {"Authorization": f"Bearer {SECRET}"}) == 204
        assert post_message(port, "1", {"Authorization": f"Bearer {SECRET}x"}) == 401
        with socket.create_connection(("127.0.0.1", port)) as connection:
            connection.sendall(
                f"POST /t HTTP/1.1\r\nAuthorization Bearer {SECRET}\r\n\r\n".encode()
            )
            assert b" 400 " in connection.recv(1000)
        series = f'streamer_http_responses_total{{source="http://127.0.0.1:{port}",code="401"}} 1'
        assert series in daemon.fetch_page("/metrics")
        assert "refused a request" in daemon.log_text
        assert SECRET not in collect_visible_text(daemon)


def test_probe_describes_messages_but_does_not_acknowledge_them():
    port, headers = find_free_port(), {"Authorization": f"Bearer {SECRET}"}
    url = f"http://127.0.0.1:{port}"
    command = [sys.executable, "-m", "streamer", "probe", url, "--seconds", "2"]
    env = os.environ | {"STREAMER_TOKEN": SECRET}
    with run_process(command, stdout=subprocess.PIPE, text=True, env=env) as probe:
        wait_until(lambda: post_message(port, '{"temp": 21.5}', headers) == 503)
        output = probe.communicate()[0]
    assert "temp  21.5" in output
    assert tomllib.loads(output)["sources"] == [{"url": url}]


async def test_a_stop_under_load_stores_exactly_the_messages_that_it_acknowledged(tmp_path):
    url, statuses = f"http://127.0.0.1:{find_free_port()}", []
    options = {"state": tmp_path / "state", "listen": "127.0.0.1:0"}

    async def post_until_stopped(session):
        while True:
            async with session.post(f"{url}/kiln", data=b"1") as response:
                statuses.append(response.status)

    async with aiohttp.ClientSession() as session:
        async with streamer.attach(url, **options) as daemon:
            await daemon.ready()
            senders = [asyncio.create_task(post_until_stopped(session)) for _ in range(20)]
            await wait_until_async(lambda: len(statuses) > 200)
        errors = await asyncio.gather(*senders, return_exceptions=True)
    assert all(isinstance(error, aiohttp.ClientError) for error in errors)
    async with streamer.attach(url, **options) as daemon:
        await daemon.ready()
        assert daemon.summary()["streams"][0]["cases"] == statuses.count(204)
