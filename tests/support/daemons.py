"""`streamer run`, observed through its log and its HTTP port."""

import asyncio
import json
import re
import signal
import subprocess
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from urllib.error import HTTPError

from structlog.testing import capture_logs

from streamer.cli import run
from streamer.config.loading import load_settings
from streamer.runtime.service import create_daemon
from tests.support.brokers import find_free_port
from tests.support.forking import Fork
from tests.support.programs import fetch_text, wait_until


class DaemonClient:
    """Keeps its state in `directory`, and can be started again after it ends."""

    def __init__(self, directory, *arguments, env=None):
        self.state = Path(directory, "state")
        self.arguments, self.env = arguments, env
        self.listen = f"127.0.0.1:{find_free_port()}"

    def __enter__(self):
        return self.start()

    @property
    def command_options(self):
        return [*map(str, ["--state", self.state, "--listen", self.listen, *self.arguments])]

    def fetch_page(self, path):
        assert self.is_running, f"The daemon ended:\n{self.log_text}"
        try:
            return fetch_text(f"http://{self.listen}{path}")
        except HTTPError as response:
            return response.read().decode()

    def ready(self):
        wait_until(lambda: self.fetch_page("/readyz") == "ready\n")
        return self

    def wait_until_not_ready(self, pattern):
        wait_until(
            lambda: re.match(f"not ready\n.*{pattern}", self.fetch_page("/readyz"), re.DOTALL)
        )

    def get_metric(self, name, text=None):
        """The sum of the series that begin with `name`, which may include a first label."""
        text = text or self.fetch_page("/metrics")
        values = re.findall(rf"\n{re.escape(name)}\b.* (\S+)", text)
        return sum(map(float, values))

    def wait_for_messages(self, messages, seconds=180):
        wait_until(lambda: self.get_metric("streamer_messages_total") >= messages, seconds)

    def summary(self):
        return json.loads(self.fetch_page("/api/streams"))

    def get_case_counts(self):
        return {row["stream"]: row["cases"] for row in self.summary()["streams"]}


class DaemonProcess(DaemonClient):
    process = None

    def __exit__(self, *error):
        self.kill()

    def start(self, program=("streamer",)):
        with self.state.with_name("daemon.log").open("a") as log:
            command = [sys.executable, "-m", *program, "run", *self.command_options]
            self.process = subprocess.Popen(command, stderr=log, env=self.env)
        return self

    def stop(self, signal_number=signal.SIGTERM):
        self.process.send_signal(signal_number)
        return self.process.wait(timeout=120)

    def kill(self):
        self.stop(signal.SIGKILL)

    @property
    def is_running(self):
        return self.process.poll() is None

    @property
    def log_text(self):
        return self.state.with_name("daemon.log").read_text()


class ForkedDaemon(DaemonProcess):
    """A process that can be killed and limited, without the wait for Python to load it."""

    def start(self, program=("streamer",)):
        (log := self.state.with_name("daemon.log")).touch()
        self.process = Fork(program[0], [*program[1:], "run", *self.command_options], log, self.env)
        return self


class DaemonThread(DaemonClient):
    """Runs in the test's own process, where it can be patched."""

    def __exit__(self, *error):
        self.stop()

    def start(self):
        flags = run.command.make_context("run", self.command_options).params
        settings = load_settings(flags.pop("config"), flags, self.env or {})
        started = Future()

        async def run_daemon():
            async with create_daemon(settings) as daemon:
                started.set_result((asyncio.get_running_loop(), daemon))
                await daemon.wait()

        with ExitStack() as stack:
            self._entries = stack.enter_context(capture_logs())
            self._result = stack.enter_context(ThreadPoolExecutor(1)).submit(
                asyncio.run, run_daemon()
            )
            wait_until(lambda: started.done() or self._result.done())
            if not started.done():
                self._result.result()
            self._stack = stack.pop_all()
        self._loop, self._daemon = started.result()
        return self

    def stop(self):
        with self._stack:
            if self.is_running:
                self._loop.call_soon_threadsafe(self._daemon.stop)
            self._result.result()

    @property
    def is_running(self):
        return not self._result.done()

    @property
    def log_text(self):
        return "\n".join(json.dumps(entry, default=str) for entry in list(self._entries))


def build_limit_variables(**values):
    """Return the environment variables that set the limits `values`."""
    return {f"STREAMER_LIMITS_{name.upper()}": str(value) for name, value in values.items()}
