"""The README's commands and the manual's examples run."""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.brokers import find_free_port
from tests.support.models import generate_wave
from tests.support.programs import fetch_text, run_process, wait_until

ROOT = Path(__file__).parents[2]
BROKER = "mqtt://localhost:1883"


def extract_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)


README_LINES = [
    line for block in extract_code_blocks("README.md", "sh") for line in block.splitlines()
]
COMMANDS = {line.split()[1]: line for line in README_LINES if line.startswith("streamer")}
*EXAMPLES, DAEMON_EXAMPLE = extract_code_blocks("docs/python.md", "python")


def build_command(line, url=""):
    return [sys.executable, "-m", *shlex.split(line.replace(BROKER, url))]


@pytest.fixture
def listen(tmp_path, monkeypatch):
    """Change to a directory with the manual's history.csv, and return a free listen address."""
    address = f"127.0.0.1:{find_free_port()}"
    rows = [
        f"{temp},{temp * 2 + case % 3}" for case, temp in enumerate(generate_wave(300).round(2))
    ]
    (tmp_path / "history.csv").write_text("\n".join(["temp,fuel", *rows]))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
    monkeypatch.setenv("STREAMER_LISTEN", address)
    return address


@contextmanager
def run_feed(broker):
    with run_process(build_command(f"streamer feed history.csv {broker.url} --rate 5")):
        yield


def test_every_readme_command_is_tested_here_or_in_ci():
    assert set(COMMANDS) == {"probe", "run", "replay", "audit"}
    assert [line for line in README_LINES if line not in COMMANDS.values()] == [
        "make demo",
        "make test",
    ]


@pytest.mark.parametrize("name", ["replay", "audit"])
def test_readme_file_commands_run(listen, name):
    assert b"temp" in subprocess.check_output(build_command(COMMANDS[name]))


def test_readme_broker_commands_run(listen, broker):
    def fetch_targets():
        return {
            s["target"] for s in json.loads(fetch_text(f"http://{listen}/api/streams"))["streams"]
        }

    with run_feed(broker), run_process(build_command(COMMANDS["run"], broker.url)) as daemon:
        probed = subprocess.run(build_command(COMMANDS["probe"], broker.url), capture_output=True)
        wait_until(lambda: fetch_targets() == {"temp", "fuel"})
        daemon.send_signal(signal.SIGINT)
        assert daemon.wait() == 0
    assert probed.returncode == 0
    assert b"fuel" in probed.stdout + probed.stderr


@pytest.mark.parametrize("example", EXAMPLES, ids=range(len(EXAMPLES)))
def test_python_examples_run(example):
    assert "assert" in example
    exec(example, {})


def test_embedded_daemon_example_runs(listen, broker, capsys):
    with run_feed(broker):
        exec(DAEMON_EXAMPLE.replace(BROKER, broker.url), {})
    assert capsys.readouterr().out.count("'prediction'") == 10
