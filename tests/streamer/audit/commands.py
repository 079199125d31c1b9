"""Helpers that write CSV tables and run commands on them."""

import csv
import json
from itertools import batched
from pathlib import Path

import numpy as np
from click.testing import CliRunner

from streamer.cli.main import main

QUICK = ("--shape", 4, "--iterations", 20)
A, B, ERROR = np.random.default_rng(0).normal(size=(3, 200))
LINE = {"a": A, "b": B, "y": 3 * A + 0.1 * ERROR}


def write_table(columns, path="table.csv"):
    with Path(path).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])
    return path


def invoke_cli(*arguments):
    return CliRunner().invoke(main, [*map(str, arguments)], catch_exceptions=False)


def run_command(*arguments):
    result = invoke_cli(*arguments)
    assert result.exit_code == 0, result.output
    return result.stdout


def audit_to_card(columns, *flags):
    defaults = [
        item for pair in batched(QUICK, 2, strict=True) if pair[0] not in flags for item in pair
    ]
    return json.loads(run_command("audit", write_table(columns), *defaults, *flags, "--json"))


def get_error_message(*arguments):
    result = invoke_cli(*arguments)
    assert (result.exit_code, result.stdout) == (2, ""), result.output
    return " ".join(result.stderr.split())
