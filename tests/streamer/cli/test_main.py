import json
import os
import pty
import subprocess
import sys

import pytest

from streamer.cli.main import COMMANDS

LOG = """
import logging, structlog
from streamer.core.logs import configure_logs
configure_logs(summarised=["summarized"])
structlog.get_logger().info("summarized")
structlog.get_logger().info("logged", topic="a\\x1b[2J\\nb")
logging.getLogger("library").warning("from a library")
"""


@pytest.mark.parametrize("command", [[], *([name] for name in COMMANDS)], ids=str)
def test_help_does_not_import_numba(command):
    arguments = [sys.executable, "-X", "importtime", "-m", "streamer", *command, "--help"]
    result = subprocess.run(arguments, capture_output=True, text=True, check=True)
    assert result.stdout.startswith("Usage: streamer")
    assert "numba" not in result.stderr


def test_a_mistyped_command_gets_a_suggestion():
    result = subprocess.run([sys.executable, "-m", "streamer", "replya"], capture_output=True)
    assert result.returncode == 2
    assert b"Did you mean 'replay'?" in result.stderr


def test_logs_are_json_lines_on_standard_error():
    result = subprocess.run([sys.executable, "-c", LOG], capture_output=True, text=True, check=True)
    summarized, logged, library = map(json.loads, result.stderr.splitlines())
    assert (summarized["event"], logged["topic"]) == ("summarized", "a\x1b[2J\nb")
    assert (library["logger"], library["level"]) == ("library", "warning")
    assert result.stdout == ""


def test_control_characters_are_escaped_on_a_terminal():
    controller, child_terminal = pty.openpty()
    environ = os.environ | {"NO_COLOR": "1"}
    subprocess.run([sys.executable, "-c", LOG], stderr=child_terminal, env=environ, check=True)
    os.close(child_terminal)
    with open(controller) as terminal:
        logged, library = terminal.readline(), terminal.readline()
    assert logged.rstrip().endswith(r"topic=a\x1b[2J\nb")
    assert "from a library" in library


def test_a_replay_imports_no_event_loop_or_highlighter_and_starts_no_blas_thread(tmp_path):
    (path := tmp_path / "kiln.csv").write_text("temp\n1\n2\n3\n")
    program = (
        "import os, sys; from streamer.cli.main import main; main(standalone_mode=False)\n"
        "print({'asyncio', 'pygments'} & sys.modules.keys(), len(os.listdir('/proc/self/task')))"
    )
    environ = {name: value for name, value in os.environ.items() if "NUM_THREADS" not in name}
    arguments = [sys.executable, "-c", program, "replay", path]
    result = subprocess.run(arguments, capture_output=True, text=True, check=True, env=environ)
    assert result.stdout.splitlines()[-1] == "set() 1"
