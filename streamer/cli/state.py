"""`streamer state`: read, back up or change a state directory, or a Kafka group's state."""

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, ExitStack
from functools import partial, wraps
from itertools import islice
from pathlib import Path
from typing import Any

import click
import msgspec

from streamer.cli.options import (
    combine_options,
    config_option,
    login_options,
    repeatable_option,
    value_option,
)
from streamer.cli.source_options import group_option, kafka_options
from streamer.cli.terminal import Terminal
from streamer.config.loading import TOP_KEYS, load_settings
from streamer.config.settings import DEFAULT_STATE
from streamer.connectors.kafka.extra import require_kafka_extra
from streamer.core.addresses import KAFKA_SCHEMES
from streamer.core.errors import InputError
from streamer.core.formatting import format_count
from streamer.core.logs import escape_control_characters
from streamer.core.timestamps import format_time
lazy from streamer.runtime.kafka.group_state import GroupState
lazy from streamer.runtime.saved_state import (
    back_up_store,
    open_recovered_store,
    open_store_copy,
    require_store,
)
lazy from streamer.runtime.saved_streams import (
    clear_quarantine,
    describe_streams,
    export_quarantined,
    export_streams,
    import_streams,
    reset_streams,
    select_streams,
)
lazy from streamer.runtime.state_format import migrate_exported_stream
lazy from streamer.storage.export_file import read_export
lazy from streamer.storage.store import Store

_MAX_PLACEMENTS_SHOWN = 5
file_path = click.Path(dir_okay=False, path_type=Path)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


type Location = Path | GroupState


def with_location(function: Callable[..., None]) -> Callable[..., None]:
    """Decorate `function` to receive first where the state is, resolved as `run` does."""

    @combine_options(
        value_option(
            "--state", "DIR_OR_URL", f"A directory or a Kafka URL. Default: {DEFAULT_STATE}."
        ),
        config_option,
        group_option,
        login_options,
        kafka_options,
    )
    @wraps(function)
    def call_with_location(state: str | None, config: str | None, **arguments: Any) -> None:
        flags = {key: arguments.pop(key) for key in list(arguments) if key in TOP_KEYS}
        is_url = (state or "").lower().startswith(tuple(f"{s}://" for s in KAFKA_SCHEMES))
        settings = load_settings(config, flags | {"source" if is_url else "state": state})
        if is_url or (state is None and any(source.is_kafka for source in settings.sources)):
            require_kafka_extra()
            function(GroupState(settings), **arguments)
        elif flags["group"]:
            raise InputError("--group needs a Kafka URL, as in --state kafka://localhost:9092.")
        else:
            function(Path(settings.state or DEFAULT_STATE).expanduser(), **arguments)

    return call_with_location


def _open_copy(location: Location) -> AbstractContextManager[Store]:
    return open_store_copy(location) if isinstance(location, Path) else location.open_copy()


@click.group("state")
def command() -> None:
    """Inspect or change what a daemon has saved.

    list, export, backup and aside work while the daemon runs; stop it to change anything.
    A STREAM is a name from `list`, or a topic filter such as plant/#.
    """


@command.command("list")
@click.argument("streams", nargs=-1)
@json_option
@with_location
def run_list(location: Location, streams: tuple[str, ...], as_json: bool) -> None:
    """List the saved streams, silent ones too."""
    with _open_copy(location) as store:
        _print_rows(
            "streams", list(describe_streams(store, select_streams(store, streams))), as_json
        )


@command.command("export")
@click.argument("streams", nargs=-1)
@click.option("--out", "-o", type=file_path, required=True, help="The file to write.")
@with_location
def run_export(location: Location, streams: tuple[str, ...], out: Path) -> None:
    """Write streams and their models to a file. Default: all."""
    with _open_copy(location) as store:
        names = select_streams(store, streams)
        _write_new_file(out, export_streams(store, names))
    click.echo(f"Exported {format_count(len(names), 'stream')} to {out}.")


@command.command("import")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@repeatable_option("--topic", "TOPIC", "For Kafka: a topic that the group reads.")
@value_option("--key", "FIELD", "For Kafka: the workers' --key, if they have one.")
@click.option(
    "--partitioner",
    type=click.Choice(["murmur2", "crc32"]),
    help="For Kafka: how the producers hash a key. Default: as the latest records show.",
)
@click.option("--from-end", is_flag=True, help="For a new Kafka group: skip the existing records.")
@with_location
def run_import(location: Location, file: Path, partitioner: str | None, from_end: bool) -> None:
    """Import exported streams. One that they replace is kept aside."""
    with file.open("rb") as export_file:
        records = read_export(export_file, str(file), migrate_exported_stream)
        if isinstance(location, Path):
            with open_recovered_store(location) as store:
                imported, replaced = import_streams(store, records, str(file))
        else:
            placements, replaced = location.import_streams(
                records, str(file), partitioner, from_end
            )
            imported = len(placements)
            for name, (origin, partition) in islice(placements.items(), _MAX_PLACEMENTS_SHOWN):
                line = f"{name} is {origin.stream_name}, in partition {partition}."
                click.echo(escape_control_characters(line))
    note = (
        f" Kept aside the {format_count(replaced, 'stream')} that it replaced." if replaced else ""
    )
    click.echo(f"Imported {format_count(imported, 'stream')}.{note}")


@command.command("reset")
@click.argument("streams", nargs=-1, required=True)
@with_location
def run_reset(location: Location, streams: tuple[str, ...]) -> None:
    """Reset streams to untrained models. The old ones are kept aside."""
    if isinstance(location, Path):
        require_store(location)
        with open_recovered_store(location) as store:
            names = select_streams(store, streams, include_deferred=True)
            reset_streams(store, names)
    else:
        names = location.reset_streams(streams)
    click.echo(
        f"Reset {format_count(len(names), 'stream')}. The old state is in `streamer state aside`."
    )


@command.command("backup")
@click.argument("destination", type=click.Path(file_okay=False, path_type=Path))
@with_location
def run_backup(location: Location, destination: Path) -> None:
    """Copy the state into a new directory, which `run --state` can use."""
    if not isinstance(location, Path):
        raise InputError("A Kafka group has no directory to copy. Use `streamer state export`.")
    back_up_store(location, destination)
    click.echo(f"Backed up {location} to {destination}.")


@command.command("aside")
@click.argument("number", type=click.IntRange(1, 2**63 - 1), required=False)
@click.option("--out", "-o", type=file_path, help="Write item NUMBER: a stream, ready to import.")
@click.option("--clear", is_flag=True, help="Delete all that was kept aside.")
@json_option
@with_location
def run_aside(
    location: Location, number: int | None, out: Path | None, clear: bool, as_json: bool
) -> None:
    """List or fetch the models and messages that were kept aside."""
    if (number is None) != (out is None) or (clear and out):
        raise click.UsageError("Give NUMBER with --out, or --clear alone, or neither.")
    if isinstance(location, Path):
        require_store(location)
    with (
        open_recovered_store(location)
        if clear and isinstance(location, Path)
        else _open_copy(location) as store
    ):
        entries = store.quarantine.list_entries()
        if clear:
            if isinstance(location, Path):
                clear_quarantine(store)
            else:
                location.clear_quarantine()
            click.echo(f"Deleted all that was kept aside ({len(entries):,}).")
        elif number and out:
            _write_new_file(out, export_quarantined(store, number))
        else:
            rows = [
                {
                    "number": n,
                    "key": key,
                    "why": reason,
                    "time": format_time(round(time)),
                    "size": size,
                }
                for n, key, reason, time, size in entries
            ]
            _print_rows("aside", rows, as_json)


def _write_new_file(path: Path, chunks: Iterable[bytes]) -> None:
    """Create `path` with the store's permissions. Never overwrite, or leave a partial file."""
    try:
        with open(path, "xb", opener=partial(os.open, mode=0o600)) as file, ExitStack() as on_error:
            on_error.callback(path.unlink)
            file.writelines(chunks)
            file.flush()
            on_error.pop_all()
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None


def _print_rows(name: str, rows: Sequence[dict[str, Any]], as_json: bool) -> None:
    if as_json or not rows:
        click.echo(msgspec.json.encode({name: rows}) if as_json else "There is nothing to list.")
        return
    headings = {key: key.replace("_", " ") for key in rows[0]}
    texts = [
        {headings[key]: "" if cell is None else str(cell) for key, cell in row.items()}
        for row in rows
    ]
    numeric = [headings[key] for key, cell in rows[0].items() if isinstance(cell, int)]
    Terminal().print_table(texts, right_aligned=numeric)
