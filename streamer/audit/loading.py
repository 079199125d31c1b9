"""Loading of the audited table from a file, through the daemon's reader and pipeline."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain, islice
from typing import Final

import numpy as np
from msgspec.structs import replace

from engine.audit import Table, compute_min_rows, count_warmup_rows
from engine.jit import Floats, Integers
from engine.limits import MAX_CLASSES
from streamer.audit.recording import Recording, RecordingExecutor
from streamer.config.settings import Settings
from streamer.config.stream import StreamOptions
from streamer.core.envelope import Envelope
from streamer.core.errors import InputError
from streamer.core.suggestions import suggest_names
from streamer.core.values import parse_sentinels, parse_value
from streamer.files.chunks import TableChunk
from streamer.pipeline.pipeline import Pipeline
from streamer.streams.schema import Field, is_time_name
from streamer.streams.stream import Stream

MAX_AUDIT_INPUTS: Final = 100
MAX_AUDIT_TARGETS: Final = 8


@dataclass(frozen=True)
class History:
    """One stream of a file, with the targets and inputs to audit."""

    stream: Stream
    recording: Recording
    matrix: Floats
    """All rows of `recording`."""
    table_rows: Integers
    """The index in `matrix` of each row of `table`."""
    options: StreamOptions
    """The stream's options, with target, inputs, task and horizon resolved."""
    fields: dict[str, Field]
    table: Table
    is_binary: bool
    """Whether every target is 0 or 1, or a class."""
    unused: list[str]
    """Fields that are not inputs because they are empty or contain text."""
    targetless_row_count: int
    rejected: dict[str, int]
    notices: list[str]


def load_history(
    name: str,
    chunks: Iterable[TableChunk | list[Envelope]],
    settings: Settings,
    stream_name: str | None,
) -> History:
    """Run `chunks` of the file `name` through a pipeline with `settings`, and return one stream.

    `stream_name` selects the stream, and may be None if there is only one. Raise InputError if the
    stream cannot be audited.
    """
    chunks = iter(chunks)
    first_chunks = list(islice(chunks, 1))
    head = (
        first_chunks[0]
        if first_chunks and isinstance(first_chunks[0], TableChunk)
        else TableChunk((), [])
    )
    if _is_last_column_categorical(head, settings.defaults):
        settings = replace(settings, defaults=replace(settings.defaults, target=head.header[-1:]))
    if settings.defaults.task == "classification" and not settings.defaults.target:
        # Without a target, every field would be parsed as classes, including the inputs.
        raise InputError("--task classification needs the field with the classes as --target.")
    executor = RecordingExecutor()
    pipeline = Pipeline(settings, executor=executor, detects_sequences=False)
    for chunk in chain(first_chunks, chunks):
        pipeline.process_chunk(name, chunk)
    pipeline.finish_input()
    stream = _choose_stream(pipeline, stream_name)
    options, recording = stream.options, executor.recordings[stream.name]
    matrix, columns = recording.build_matrix(), recording.columns
    targets = _choose_targets(recording)
    target_values = matrix[:, [columns[target] for target in targets]]
    has_target = ~np.isnan(target_values).any(axis=1)
    all_rows, matrix, target_values = matrix, matrix[has_target], target_values[has_target]

    fields = {
        name: Field(field.kind, field.labels, unit=field.unit)
        for name, field in stream.schema.fields.items()
    }
    binary = bool(np.isin(target_values, (0, 1)).all())
    labels = _resolve_class_labels(targets, fields, binary and options.task != "regression")
    inputs = [
        name
        for name, column in columns.items()
        if stream.schema.is_input(name) and fields[name].is_reading and name not in targets
        if not np.isnan(matrix[:, column]).all()
    ]
    table = Table(
        inputs=_encode_inputs(recording, inputs, matrix),
        input_names=[field.name for field in recording.get_model_inputs(inputs)],
        targets=target_values,
        target_names=targets,
        labels=labels,
        times=np.asarray(recording.times)[has_target],
    )
    horizon = get_audit_horizon(options) or int(not inputs)
    _check_size(table, horizon)
    resolved = replace(
        options,
        target=tuple(targets),
        inputs=tuple(inputs),
        horizon=horizon,
        task="classification" if labels else "regression",
    )
    assigned = {*targets, *inputs, options.key, options.time}
    assigned |= {name for name, field in fields.items() if not field.is_reading}
    candidates = (*head.header, *columns) if options.inputs is None else options.inputs
    unused = [name for name in dict.fromkeys(candidates) if name not in assigned]
    used = {name: fields[name] for name in (*targets, *inputs)}
    # Omit "missing": the pipeline counts it for every candidate target, not just the chosen.
    rejected = pipeline.rejections.counts | {"missing": 0}
    return History(
        stream=stream,
        recording=recording,
        matrix=all_rows,
        table_rows=np.flatnonzero(has_target),
        options=resolved,
        fields=used,
        table=table,
        is_binary=binary or bool(labels),
        unused=unused,
        targetless_row_count=int((~has_target).sum()),
        rejected={reason: count for reason, count in rejected.items() if count},
        notices=pipeline.get_notices(),
    )


def _is_last_column_categorical(head: TableChunk, options: StreamOptions) -> bool:
    """Return whether the last column is the default target and contains classes.

    A categorical field is only predicted if it is named as a target.
    """
    if options.target or options.task == "regression" or not head.header:
        return False
    if head.header[-1] in (options.key, options.time, *(options.inputs or ())):
        return False
    if options.task == "classification":
        return True
    readings = [parse_value(row[-1], parse_sentinels(options.missing)) for row in head.rows]
    categories = [reading for reading in readings if isinstance(reading, str)]
    is_mostly_text = 2 * len(categories) > sum(reading == reading for reading in readings)
    has_few_categories = 1 < len(set(categories)) <= min(MAX_CLASSES, len(categories) // 2)
    return is_mostly_text and has_few_categories and not is_time_name(head.header[-1])


def _choose_stream(pipeline: Pipeline, stream_name: str | None) -> Stream:
    streams = {model.stream.name: model.stream for model in pipeline.get_target_models()}
    if not streams:
        raise InputError(" ".join(["The file holds nothing to predict.", *pipeline.get_notices()]))
    if stream_name is None and len(streams) > 1:
        raise InputError(
            f"The file holds {len(streams):,} streams: name one with --stream. "
            + suggest_names("", streams)
        )
    if stream_name is not None and stream_name not in streams:
        raise InputError(
            f"--stream: there is no stream {stream_name!r}. {suggest_names(stream_name, streams)}"
        )
    stream = streams[stream_name or next(iter(streams))]
    if key := stream.detected_key:
        raise InputError(
            f"Several devices alternate in {stream.name}, which inflates the no-change error. "
            f"Split them with --key {key}, or keep one stream by adding {key} to --inputs."
        )
    return stream


def _choose_targets(recording: Recording) -> list[str]:
    """Return the fields given by --target, or else the last candidate field."""
    stream, models, columns = recording.group.stream, recording.group.targets, recording.columns
    options = stream.options
    for target in options.target:
        if target not in models:
            raise InputError(f"--target: {stream.name} has no readings of {target!r}.")
    candidates = [name for name in stream.schema.fields if name in models and name in columns]
    candidates = [name for name in candidates if name not in (options.inputs or ())]
    if not (options.target or candidates):
        raise InputError("Every field is an input. Name the one to predict with --target.")
    return list(dict.fromkeys(options.target)) or candidates[-1:]


def _resolve_class_labels(
    targets: list[str], fields: dict[str, Field], binary: bool
) -> tuple[str, ...]:
    """Return the target's class labels, and update `fields`. One 0/1 target is categorical."""
    if len(targets) == 1:
        if binary and not fields[targets[0]].is_class:
            fields[targets[0]] = Field("numbered", ["0", "1"])
        return tuple(fields[targets[0]].labels)
    for target in targets:
        if fields[target].labels not in ([], ["0", "1"]):
            raise InputError(f"--target: {target!r} holds classes, so audit it on its own.")
        fields[target] = Field("number")
    return ()


def _encode_inputs(recording: Recording, inputs: list[str], matrix: Floats) -> Floats:
    model_inputs = list(recording.get_model_inputs(inputs))
    columns = matrix[:, [model_input.column for model_input in model_inputs]]
    for index, model_input in enumerate(model_inputs):
        if model_input.code >= 0:
            codes = columns[:, index]
            columns[:, index] = np.where(np.isnan(codes), np.nan, codes == model_input.code)
    return columns


def get_audit_horizon(options: StreamOptions) -> int:
    """Return the horizon in `options`, by default 0. Raises InputError unless it is in rows."""
    if not isinstance(options.horizon, int | None):
        raise InputError("An audit needs a --horizon that is one number of rows.")
    return options.horizon or 0


def _check_size(table: Table, horizon: int) -> None:
    for count, limit, flag in (
        (len(table.input_names), MAX_AUDIT_INPUTS, "inputs"),
        (len(table.target_names), MAX_AUDIT_TARGETS, "target"),
    ):
        if count > limit:
            raise InputError(f"--{flag}: an audit takes at most {limit}, not {count}. Name fewer.")
    min_rows = count_warmup_rows(table, horizon) + compute_min_rows(horizon)
    if len(table.targets) < min_rows:
        raise InputError(
            f"An audit at horizon {horizon} needs {min_rows:,} rows with "
            f"{' and '.join(table.target_names)}, and the file has {len(table.targets):,}."
        )
