"""The `--events` file: one JSON object for each event."""

import msgspec

from streamer.outputs.appended_file import AppendedFile
from streamer.pipeline.results import ResultBatch

_encode_lines = msgspec.json.Encoder().encode_lines


class EventsFile(AppendedFile):
    def __init__(self, path: str, append: bool, saved_position: int | None) -> None:
        super().__init__("events", path, b"", append, saved_position)

    def write_results(self, results: ResultBatch) -> None:
        if results.events:
            self.write_lines(_encode_lines(results.events))
