"""What `replay` does to a file before its rows reach the pipeline: check, rename and sort them."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain

import msgspec
import structlog

from streamer.config.settings import Settings
from streamer.core.envelope import Envelope
from streamer.core.errors import InputError
from streamer.core.rejections import RejectionKey
from streamer.core.suggestions import suggest_names
from streamer.files.chunks import TableChunk
from streamer.files.inference.messages import infer_record_key
from streamer.files.inference.series import infer_column_roles
from streamer.files.messages import is_captured
from streamer.files.named_fields import NamedFields, check_names
from streamer.files.options import FileOptions
from streamer.files.reader import Feed
from streamer.files.stream_naming import StreamNaming
from streamer.streams.join_rules import list_joining_options
lazy from streamer.files.sorted_records import SortedRecords, open_sorted_records
lazy from streamer.pipeline.file_input import FileChunk


@dataclass(frozen=True)
class ReplayInput:
    settings: Settings
    """With any key that was inferred from the file."""
    chunks: Iterable[FileChunk]
    has_later_rows: bool
    """Whether future inputs come from later rows. If so, `chunks` can be iterated twice."""
    rejections: Iterable[RejectionKey] = ()


def adapt_file_options(options: FileOptions, naming: StreamNaming, has_time: bool) -> FileOptions:
    """Return `options` in the file's own names. `has_time` is whether `--time` was given."""
    time = options.time and naming.get_original_name(options.time)
    if naming and not has_time and time == options.time:
        time = None  # A config names the time of the live messages, not that of an export.
    names = tuple(map(naming.get_original_name, options.reading_names))
    return replace(options, time=time, reading_names=names)


@contextmanager
def open_replay_input(
    feed: Feed,
    chunks: Iterator[TableChunk | list[Envelope]],
    settings: Settings,
    naming: StreamNaming,
    optional: Collection[str],
) -> Iterator[ReplayInput]:
    """Yield the `chunks` of `feed`, prepared. Fields of the options `optional` may be absent."""
    if not naming:
        chunks = NamedFields(settings, optional).check_chunks(chunks, feed)
    first = next(chunks)  # Raises most input errors, before any output.
    chunks, options = chain([first], chunks), settings.get_topic_options(feed.name)
    joining = list_joining_options(settings)
    has_future_inputs = any(options.future_inputs for options in joining)
    if isinstance(first, TableChunk):
        if options.format not in ("auto", "csv") and not naming:
            structlog.get_logger().warning(
                "--format does not apply to a table", format=options.format
            )
        is_table = True
        needs_sorting = bool(
            options.join and (options.key or infer_column_roles(first, options, False).series)
        )
    else:
        if options.columns and options.format != "csv":
            structlog.get_logger().warning("--columns applies to messages only with --format csv")
        settings = _apply_inferred_key(settings, first, naming)
        # With a join, the order of the messages tells what was known when.
        is_table = not (options.join or any(is_captured(e, feed.name) for e in first))
        needs_sorting = False
    if not (naming or needs_sorting):
        has_later_rows = is_table and has_future_inputs
        yield ReplayInput(settings, list(chunks) if has_later_rows else chunks, has_later_rows)
        return
    with open_sorted_records(feed.name, settings, naming) as records:
        records.add_chunks(chunks)
        if naming:
            _check_renamed_fields(records, feed, naming)
            check_names(settings.defaults, records.field_names, feed.label, optional)
        has_later_rows = has_future_inputs and not records.reader.is_capture
        yield ReplayInput(settings, records, has_later_rows, records.reader.rejections.elements())


def _apply_inferred_key(
    settings: Settings, envelopes: list[Envelope], naming: StreamNaming
) -> Settings:
    key = None if naming.template else infer_record_key(envelopes, settings.defaults)
    if key is None:
        return settings
    structlog.get_logger().info("this field identifies the series", field=key)
    defaults = msgspec.structs.replace(settings.defaults, key=naming.renames.get(key, key))
    return msgspec.structs.replace(settings, defaults=defaults)


def _check_renamed_fields(records: SortedRecords, feed: Feed, naming: StreamNaming) -> None:
    time_name = feed.file_format.time.name if feed.file_format else None
    known = [*filter(None, (*records.original_names, time_name))]
    for name in naming.renames:
        if known and name not in known:
            raise InputError(
                f"--rename: {feed.label} has no field {name!r}. {suggest_names(name, known)}"
            )
