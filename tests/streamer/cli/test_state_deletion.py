"""A deleted stream frees its space, and leaves no trace in the state directory."""

import gzip
from pathlib import Path

import msgspec

from streamer.config.settings import Settings
from streamer.config.stream import StreamOptions
from streamer.runtime.saved_state import open_saved_pipeline
from tests.streamer.cli.test_state import list_case_counts, run_state_command
from tests.support.feeds import START, build_envelopes, build_message

FIXTURES = Path(__file__).parents[2] / "fixtures/format-1"
SETTINGS = Settings(
    topics=(
        ("+/joined", StreamOptions(target=("y",), prediction="p", id="id")),
        ("+/windowed", StreamOptions(every="20s")),
    )
)


def read_directory(directory):
    return b"".join(file.read_bytes() for file in directory.iterdir())


def delete_streams(directory, pattern):
    run_state_command(directory, "reset", pattern)
    run_state_command(directory, "aside", "--clear")


def test_a_deleted_stream_leaves_no_trace(tmp_path):
    for start in (0, 300):  # The second checkpoint leaves the first in free pages.
        with open_saved_pipeline(
            msgspec.structs.replace(SETTINGS, state=str(tmp_path))
        ) as pipeline:
            for n in range(start, start + 300):
                messages = [
                    ("secret/plain", {"secret_field": n}),
                    ("secret/plain", {"secret_field": None}),
                    ("secret/windowed", {"v": n}),
                    ("secret/joined", {"id": f"secret{n}", "p": n}),
                    ("secret/joined", {"id": f"secret{n - 5}", "y": n}),
                    ("public", {"v": n % 7}),
                ]
                envelopes = build_envelopes(messages)
                pipeline.process_envelopes(
                    [build_message(e.payload, e.topic, START + 10 * n) for e in envelopes]
                )
            assert any(event.stream == "secret/plain" for event in pipeline.events)
    size = len(read_directory(tmp_path))
    delete_streams(tmp_path, "secret/#")
    assert b"secret" not in read_directory(tmp_path)
    assert len(read_directory(tmp_path)) < size / 2
    assert list_case_counts(tmp_path) == {"public": 600}


def test_a_migrated_directory_keeps_no_trace_either(tmp_path):
    original = gzip.decompress((FIXTURES / "state.db.gz").read_bytes())
    (tmp_path / "state.db").write_bytes(original)
    names = [name for name in list_case_counts(tmp_path) if len(name) > 7]
    delete_streams(tmp_path, "#")
    data = read_directory(tmp_path)
    assert names
    assert [name for name in names if f"stream/{name}".encode() in data] == []
    assert b"poison" not in data
    assert len(data) < len(original) / 4
