"""Opens a pipeline together with the output files that its settings name."""

from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from streamer.config.settings import Settings
from streamer.core.errors import InputError
from streamer.outputs.comparison_columns import list_comparison_headings
from streamer.outputs.events import EventsFile
from streamer.outputs.predictions import PredictionsFile
from streamer.pipeline.challenger_calls import ChallengerPool
from streamer.pipeline.executor import Executor
from streamer.pipeline.pipeline import Pipeline
from streamer.pipeline.results import Output
from streamer.reporting.snapshot import capture_figures
from streamer.runtime.memory_limit import compute_model_budget, read_memory_limit
from streamer.streams.registry import CheckpointStore


def open_pipeline(
    settings: Settings,
    store: CheckpointStore | None = None,
    challengers: ChallengerPool | None = None,
) -> Pipeline:
    """Open a pipeline with `settings`. With a `store`, continue it and append to its files.

    Without `challengers`, it starts its own Python challengers.
    """
    if store is not None and settings.limits.memory_bytes is None:
        budget = compute_model_budget(read_memory_limit())
        settings = replace(settings, limits=replace(settings.limits, memory_bytes=budget))
    pipeline = Pipeline(settings, store, Executor(challengers or ChallengerPool(settings)))
    pipeline.capture_figures = capture_figures
    positions = None if store is None else pipeline.saved_output_positions
    for output in open_output_files(settings, positions):
        pipeline.add_output(output)
    return pipeline


def open_output_files(settings: Settings, positions: Mapping[str, int] | None) -> Iterator[Output]:
    """Yield the files that `settings` names. Without saved `positions`, they are overwritten."""
    paths = [Path(path).resolve() for path in (settings.predictions, settings.events) if path]
    if len(set(paths)) < len(paths):
        raise InputError(f"--predictions and --events both name {settings.events}.")
    open_predictions = partial(PredictionsFile, headings=list_comparison_headings(settings))
    for path, open_file in (settings.predictions, open_predictions), (settings.events, EventsFile):
        if path:
            yield open_file(path, positions is not None, (positions or {}).get(path))
