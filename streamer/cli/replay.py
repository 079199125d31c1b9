"""`streamer replay FILE`"""

import json
import math
import signal
import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from itertools import batched
from pathlib import Path
from threading import Event
from typing import Any

import click
import msgspec
import structlog

from streamer.cli.options import (
    file_options,
    flag_option,
    repeatable_option,
    stream_options,
    take_file_options,
    value_option,
)
from streamer.cli.outputs import check_outputs
from streamer.cli.progress import track_progress
from streamer.config.loading import load_settings
from streamer.config.settings import Settings
from streamer.config.stream import BUILT_IN_MODELS
from streamer.core.errors import InputError
from streamer.core.event_kinds import FAULT_KINDS, INFORMATIONAL_KINDS
from streamer.core.logs import configure_logs
from streamer.files.chunks import BLOCK_ROWS
from streamer.files.reader import get_stream_name, open_feed
from streamer.files.stream_naming import StreamNaming
lazy from streamer.cli.replay_input import adapt_file_options, open_replay_input
lazy from streamer.cli.summary_table import print_summary
lazy from streamer.pipeline.file_input import FileChunk
lazy from streamer.pipeline.future_columns import preload_future_inputs
lazy from streamer.pipeline.pipeline import Pipeline
lazy from streamer.reporting.summary import summarize_pipeline
lazy from streamer.runtime.pipelines import open_pipeline
lazy from streamer.runtime.saved_state import open_saved_pipeline
lazy from streamer.streams.saved_model import open_saved_models
lazy from streamer.web.report import write_report

_SUMMARISED_LOGS = ("rejected", *FAULT_KINDS, *INFORMATIONAL_KINDS)


@click.command("replay")
@click.argument("file")
@flag_option("--json", "Print the summary as JSON.")
@value_option("--report", "OUT.html", "Write the page of charts, as one file.")
@value_option("--state", "DIR", "Continue the models in this directory, and save them there.")
@value_option("--stream", "NAME", "The stream of the rows, such as a live topic. May hold {FIELD}.")
@repeatable_option("--rename", "OLD=NEW", "Give a field the name that it has on the live feed.")
@stream_options
@file_options
def command(file: str, config: str | None, report: str | None, **flags: Any) -> None:
    """Predict each case of FILE, then train on it, and print the errors against no-change.

    FILE is CSV or TSV, Parquet, JSON Lines, or a capture by `mosquitto_sub -F %j`.
    Give - for standard input.
    """
    file_flags = take_file_options(flags)
    naming = StreamNaming(flags.pop("stream"), flags.pop("rename"))
    settings = _isolate_from_daemon(_apply_saved_models(load_settings(config, flags)), flags)
    configure_logs(summarised=_SUMMARISED_LOGS)
    check_outputs(file, settings.predictions, settings.events, report)
    reader_options = file_flags.apply_stream_options(
        settings.get_topic_options(get_stream_name(file))
    )
    reader_options = adapt_file_options(reader_options, naming, has_time=bool(flags["time"]))
    optional = ["target", "inputs", "counter", "future-inputs", *("time", "key") * bool(naming)]
    is_built_in = settings.defaults.model in BUILT_IN_MODELS
    configured = [name for name in optional if is_built_in and not flags[name.replace("-", "_")]]
    with (
        open_feed(file, reader_options) as feed,
        closing(track_progress(feed)) as chunks,
        open_replay_input(feed, chunks, settings, naming, configured) as source,
        _open_pipeline(source.settings) as pipeline,
    ):
        if report:
            pipeline.keep_history()
        if naming and settings.state:
            pipeline.file_input.backfill_time = time.time()
        if source.has_later_rows:
            preload_future_inputs(pipeline, feed.name, source.chunks)
        for rejections in batched(source.rejections, BLOCK_ROWS, strict=False):
            pipeline.rejections.add_rejections(list(rejections), [math.nan] * len(rejections))
        with _catch_interrupt() as interrupted:
            _process_chunks(pipeline, feed.name, source.chunks, interrupted)
            chunks.close()
            _write_results(pipeline, source.settings, report)
    if interrupted.is_set():
        raise click.Abort


def _apply_saved_models(settings: Settings) -> Settings:
    """Add the options of each saved model in `settings`: they determine how the file is read."""
    streams = [settings.defaults, *(options for _, options in settings.topics)]
    if all(options.model in BUILT_IN_MODELS for options in streams):
        return settings  # The engine is not imported before the arguments are checked.
    return open_saved_models(settings)[0]


def _isolate_from_daemon(settings: Settings, flags: dict[str, Any]) -> Settings:
    """Keep a replay with a daemon's config from changing its models or output files."""
    if flags["state"]:
        return settings
    for option, path in ("predictions", settings.predictions), ("events", settings.events):
        if settings.sources and path and not flags[option] and Path(path).exists():
            raise InputError(
                f"{path} may hold the {option} of the daemon with these settings. "
                f"Give --{option} with the file to write."
            )
    # Sources would only prefix the stream names.
    return msgspec.structs.replace(settings, state=None, sources=())


def _open_pipeline(settings: Settings) -> AbstractContextManager[Pipeline]:
    if settings.state:
        return open_saved_pipeline(settings)
    return closing(open_pipeline(settings))


@contextmanager
def _catch_interrupt() -> Iterator[Event]:
    """Set an event at the first SIGINT, so that stopping a live pipe keeps its results."""
    interrupted = Event()

    def handle_interrupt(*_: object) -> None:
        interrupted.set()
        signal.signal(signal.SIGINT, previous_handler)

    previous_handler = signal.signal(signal.SIGINT, handle_interrupt)
    try:
        yield interrupted
    finally:
        signal.signal(signal.SIGINT, previous_handler)


def _process_chunks(
    pipeline: Pipeline, name: str, chunks: Iterable[FileChunk], interrupted: Event
) -> None:
    for chunk in chunks:
        pipeline.process_chunk(name, chunk)
        if interrupted.is_set():
            structlog.get_logger().warning("interrupted: the results cover what was read so far")
            break
    pipeline.finish_input()


def _write_results(pipeline: Pipeline, settings: Settings, report: str | None) -> None:
    summary = summarize_pipeline(pipeline)
    if settings.json:
        click.echo(json.dumps(summary, indent=2))
    else:
        print_summary(summary)
    if report:
        write_report(pipeline, report)
