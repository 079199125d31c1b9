"""The reference pages list exactly the commands, options and keys that exist."""

import re
from pathlib import Path

import click
import pytest

from streamer.cli.main import COMMANDS, main
from streamer.config.loading import LIMIT_KEYS, SOURCE_KEYS, TOP_KEYS, load_settings
from streamer.outputs.predictions import HEADER
from tests.support.feeds import Replay

DOCS = Path(__file__).parents[2] / "docs/reference"
OPTION = r"--[a-z][a-z-]+"


def read_page(name):
    return (DOCS / f"{name}.md").read_text(encoding="utf-8")


def extract_first_column_names(text):
    cells = re.findall(r"^\| (.*?) \|", text, re.MULTILINE)
    return set(re.findall(r"`(\w+)`", " ".join(cells)))


def list_commands():
    """Yield (name, command) for each command and subcommand."""
    for name in COMMANDS:
        command = main.get_command(click.Context(main), name)
        yield name, command
        for subname, subcommand in getattr(command, "commands", {}).items():
            yield f"{name} {subname}", subcommand


def test_every_command_is_documented():
    assert [
        name for name, _ in list_commands() if f"`streamer {name}" not in read_page("commands")
    ] == []


def test_documented_options_match_the_cli():
    spellings = [
        [*p.opts, *p.secondary_opts] for _, command in list_commands() for p in command.params
    ]
    actual = set(re.findall(OPTION, str(spellings))) | {"--help", "--version"}
    assert set(re.findall(OPTION, read_page("commands"))) == actual


def test_documented_keys_match_the_config():
    keys = read_page("config").partition("## Keys")[2].partition("## Options by topic")[0]
    assert extract_first_column_names(keys) == {*TOP_KEYS, *SOURCE_KEYS}


def test_documented_limits_match_the_config():
    section = read_page("limits").partition("## Limits that you can set")[2].partition("\n## ")[0]
    assert extract_first_column_names(section) == set(LIMIT_KEYS)


@pytest.mark.parametrize("text", re.findall(r"```toml\n(.*?)```", read_page("config"), re.DOTALL))
def test_each_documented_config_loads(text, tmp_path):
    (tmp_path / "a.toml").write_text(text)
    settings = load_settings(tmp_path / "a.toml", {}, {})
    assert settings.sources or settings.topics


def test_every_column_and_summary_key_is_documented():
    summary = Replay([{"v": n % 7, "on": n % 2 == 0} for n in range(60)], control=True).summary
    names = {*HEADER.decode().strip().split(","), *summary}.union(*summary["streams"])
    assert names - extract_first_column_names(read_page("outputs")) == set()
