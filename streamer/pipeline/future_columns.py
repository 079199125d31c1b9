"""`--future-inputs` in a table: a first pass collects the columns, so a row can read later ones."""

from collections.abc import Iterable

from streamer.pipeline.file_input import FileChunk
from streamer.pipeline.pipeline import Pipeline


def preload_future_inputs(pipeline: Pipeline, name: str, chunks: Iterable[FileChunk]) -> None:
    """Give `pipeline` the future inputs of `chunks` of the table `name`, which it reads next."""
    collector = Pipeline(pipeline.settings)
    collector.stream_joiner.is_collecting = True
    for chunk in chunks:
        collector.process_chunk(name, chunk)
    collector.finish_input()
    streams = [group.stream for group in pipeline.get_model_groups()]
    pipeline.stream_joiner.preload_series(collector.stream_joiner.table.series.values(), streams)
