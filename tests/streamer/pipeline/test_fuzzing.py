"""A short run of `benchmarks.fuzz_pipeline`, and what longer runs have found."""

import msgspec
import numpy as np
import pytest

from benchmarks.fuzz_pipeline import build_corpus, exercise_pipeline, fuzz_payloads, fuzz_state
from streamer.core.errors import InputError
from streamer.streams.format_1 import migrate_stream
from streamer.streams.serialization import read_stream
from tests.support.feeds import (
    START,
    MemoryCheckpointStore,
    Replay,
    build_envelopes,
    build_settings,
    build_tick,
)


def test_mutated_state_is_loaded_or_rejected():
    assert {fuzz_state(seed) for seed in range(60)} >= {"loaded", "quarantined"}


def test_mutated_payloads_raise_nothing():
    assert "cases" in {fuzz_payloads(seed) for seed in range(20)}


def test_an_identifier_with_several_minus_signs_is_text():
    assert Replay([{"id": "--1", "v": n * n} for n in range(3)]).values == [0, 1, 4]


def test_a_format_1_stream_that_is_older_than_its_history_is_migrated():
    documents = (
        msgspec.msgpack.decode(data)
        for key, data in build_corpus(True)[1].items()
        if key == "stream/kiln"
    )
    (document,) = documents
    document["first_time"] = 1.0
    oldest_time = np.frombuffer(document["clock"]["times"], "<f8")[0]
    saved = read_stream(migrate_stream(msgspec.msgpack.encode(document)))
    assert saved.state.event_time["dense_since"] == oldest_time


def run_with_edit(key, edit_document):
    """Return the quarantine reasons of a run in which `edit_document` changed the blob `key`."""
    settings, blobs, feed = build_corpus(False)
    store, document = MemoryCheckpointStore(), msgspec.msgpack.decode(blobs[key])
    edit_document(document)
    store.blobs = blobs | {key: msgspec.msgpack.encode(document)}
    exercise_pipeline(settings, store, feed)
    return [why for name, _, why in store.aside if name == key]


@pytest.mark.parametrize(
    ("key", "edit_document", "reason"),
    [
        ("join/model", lambda d: d["pending_predictions"].update(a=1000), "has no forecast"),
        ("join/model", lambda d: d["pending_predictions"].update(a=-1), "has no forecast"),
        ("join/model", lambda d: d["pending_predictions"].update(a=1, b=1), "share a forecast"),
        ("join/model", lambda d: d["targets"].clear(), "has no forecast"),
        ("plain", lambda d: d["fields"]["on"].update(kind="number", labels=[]), "does not suit"),
        ("plain", lambda d: d["fields"]["ts"].update(kind="switch"), "labels do not suit"),
        ("words", lambda d: d["fields"]["mode"]["labels"].pop(), "more classes"),
    ],
)
def test_a_stream_that_contradicts_its_models_is_quarantined(key, edit_document, reason):
    (why,) = run_with_edit(f"stream/{key}", edit_document)
    assert reason in why


def test_a_held_value_that_is_no_class_code_is_quarantined():
    settings, store = build_settings(every="1m"), MemoryCheckpointStore()
    exercise_pipeline(settings, store, build_envelopes(["ON", "OFF", "ON"]))
    document = msgspec.msgpack.decode(store.blobs["stream/t"])
    document["state"]["fields"][0][document["state"]["field_columns"].index("held_value")] = -1.0
    store.blobs["stream/t"] = msgspec.msgpack.encode(document)
    exercise_pipeline(settings, store, [build_tick(START + 600)])
    assert "invalid class code" in store.aside[0][2]


def test_an_incomplete_recent_rejection_is_refused():
    with pytest.raises(InputError, match="damaged"):
        run_with_edit("pipeline", lambda document: document["recent_rejections"][0].pop("topic"))
