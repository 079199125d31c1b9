"""Helpers for the tests of data that earlier releases stored."""

import pytest
from click.testing import CliRunner

from streamer.cli.main import main


def run_state_command(directory, *arguments):
    result = CliRunner().invoke(main, ["state", *map(str, arguments), f"--state={directory}"])
    assert result.exit_code == 0, result.output
    return result.stdout


def parse_cell(text):
    try:
        return float(text)
    except ValueError:
        return text


def approximate_floats(value):
    if isinstance(value, dict):
        return {key: approximate_floats(item) for key, item in value.items()}
    if isinstance(value, list):
        return [approximate_floats(item) for item in value]
    return pytest.approx(value, rel=1e-4, abs=1e-6) if isinstance(value, float) else value
