import csv
import math
import random

import msgspec
import pytest

from streamer.config.settings import Settings
from streamer.files.chunks import TableChunk
from streamer.history import recorder
from streamer.history.blobs import HISTORY_PREFIX
from streamer.runtime.pipelines import open_pipeline
from tests.support.feeds import MemoryCheckpointStore, build_envelopes, build_settings
from tests.support.history import build_kiln_chunk, get_case_time, open_view, read_tables

KILN = build_settings(target=["temp"])


def open_stored_pipeline(settings=KILN):
    store = MemoryCheckpointStore()
    return open_pipeline(settings, store), store


def measure_history(store):
    return sum(len(data) for key, data in store.blobs.items() if key.startswith(HISTORY_PREFIX))


@pytest.fixture
def short_log(monkeypatch):
    """Make the log fill, and reach the store, many times between two checkpoints."""
    monkeypatch.setattr(recorder, "_MAX_LOG_LENGTH", 4000)
    monkeypatch.setattr("streamer.history.blobs.STAGING_BYTES", 2000)


def test_the_history_equals_the_predictions_file_and_the_inputs(tmp_path):
    path, chunk = tmp_path / "predictions.csv", build_kiln_chunk(range(900))
    pipeline, _ = open_stored_pipeline(msgspec.structs.replace(KILN, predictions=str(path)))
    pipeline.process_chunk("kiln", chunk)
    pipeline.finish_input()
    tables = read_tables(pipeline, "kiln", fields=["flow"])
    model, rows = tables["model"], list(csv.DictReader(path.read_text().splitlines()))
    assert model["position"] == tables["inputs"]["position"] == [*map(get_case_time, range(900))]
    assert model["actual"]["value"] == list(chunk.columns[1])
    assert tables["inputs"]["fields"] == [{"name": "flow", "value": list(chunk.columns[3])}]
    for name, column in (
        ("prediction",) * 2,
        ("lower",) * 2,
        ("upper",) * 2,
        ("score", "anomaly_score"),
    ):
        expected = [float(row[column] or math.nan) for row in rows]
        assert model[name] == pytest.approx(
            expected, rel=1e-2 if name == "score" else 1e-4, nan_ok=True
        )
    errors = [abs(float(row["baseline"]) - float(row["actual"])) for row in rows[5:]]
    assert model["baseline_error"][5:] == pytest.approx(errors, rel=1e-2)


def test_a_crash_neither_repeats_nor_loses_an_entry_or_an_event(short_log):
    chunks = [build_kiln_chunk(range(n, n + 1500), range(2000, 2100)) for n in (0, 1500, 3000)]
    expected, _ = open_stored_pipeline()
    pipeline, store = open_stored_pipeline()
    for chunk in chunks:
        expected.process_chunk("kiln", chunk)
        pipeline.process_chunk("kiln", chunk)  # Lost in the crash, though partly staged.
        assert store.staged
        pipeline = open_pipeline(KILN, store)
        pipeline.process_chunk("kiln", chunk)
        store.save(pipeline)
    pipeline = open_pipeline(KILN, store)
    for first in range(0, 4500, 1500):
        query = "kiln", get_case_time(first), get_case_time(first + 1499), ["flow"]
        actual, reference = read_tables(pipeline, *query), read_tables(expected, *query)
        assert len(actual["model"]["position"]) == 1500
        assert actual["inputs"] == reference["inputs"]
        assert actual["model"]["actual"] == reference["model"]["actual"]
    events = open_view(pipeline, "kiln").list_events()
    assert events == open_view(expected, "kiln").list_events()
    assert [event["field"] for event in events if event["kind"] == "stuck"] == ["flow"]


def test_the_history_is_readable_while_a_checkpoint_is_being_written():
    pipeline, _ = open_stored_pipeline()
    pipeline.process_chunk("kiln", build_kiln_chunk(range(1500)))
    list(pipeline.iterate_changes())
    assert len(read_tables(pipeline, "kiln")["model"]["position"]) == 1500


def test_evicted_streams_do_not_mix_when_their_addresses_are_reused(short_log):
    pipeline, store = open_stored_pipeline(build_settings({"memory_bytes": 1_000_000}))
    messages = [(f"t{n}", {"v": 1000 * n + i % 7}) for i in range(12) for n in range(70)]
    pipeline.process_envelopes(build_envelopes(messages))
    store.save(pipeline)
    assert pipeline.get_stream_usage().evicted_count > 50
    for n in range(70):
        tables = read_tables(pipeline, f"t{n}", fields=["v"])
        expected = [1000 * n + i % 7 for i in range(12)]
        assert (
            tables["model"]["actual"]["value"] == tables["inputs"]["fields"][0]["value"] == expected
        )


def test_a_stream_keeps_its_events_among_thousands_of_others():
    pipeline, store = open_stored_pipeline()
    pipeline.process_chunk("kiln", build_kiln_chunk(range(900), range(600, 700)))
    pipeline.events.clear()  # As after 1,000 events of other streams.
    store.save(pipeline)
    kinds = [event["kind"] for event in open_view(open_pipeline(KILN, store), "kiln").list_events()]
    assert kinds[-2:] == ["stuck", "recovered"]


@pytest.mark.parametrize(
    ("limits", "max_bytes"), [({"history_bytes": 200_000}, 200_000), ({"disk_bytes": 2e6}, 450_000)]
)
def test_a_budget_costs_detail_but_no_extreme(limits, max_bytes):
    settings = build_settings(limits, target=["temp"])
    pipeline, store = open_stored_pipeline(settings)
    for start in range(0, 24_000, 4000):
        for name in "abcd":
            pipeline.process_chunk(name, build_kiln_chunk(range(start, start + 4000), (), 1000))
        store.save(pipeline)
        assert measure_history(store) <= max_bytes + 1000  # The index is not counted.
    assert measure_history(store) > max_bytes / 3
    pipeline = open_pipeline(settings, store)
    whole = read_tables(pipeline, "a")["model"]
    assert (max(filter(math.isfinite, whole["actual"]["high"])), sum(whole["count"])) == (
        1234.5,
        24_000,
    )
    recent = read_tables(pipeline, "a", get_case_time(23_900))["model"]
    assert recent["count"] == [1] * 100


def test_switching_it_off_deletes_it_and_shows_the_latest_cases():
    pipeline, store = open_stored_pipeline()
    pipeline.process_chunk("kiln", build_kiln_chunk(range(3000)))
    store.save(pipeline)
    pipeline = open_pipeline(build_settings({"history_bytes": 0}, target=["temp"]), store)
    pipeline.process_chunk("kiln", build_kiln_chunk(range(3000, 3500), range(3300, 3400)))
    store.save(pipeline)
    assert (pipeline.history, measure_history(store)) == (None, 0)
    assert read_tables(pipeline, "kiln")["model"]["position"][-1] == get_case_time(3499)
    assert "stuck" in [event["kind"] for event in open_view(pipeline, "kiln").list_events()]


def test_a_history_that_begins_late_hides_no_earlier_case_or_event():
    pipeline, store = open_stored_pipeline(build_settings({"history_bytes": 0}, target=["temp"]))
    pipeline.process_chunk("kiln", build_kiln_chunk(range(700), range(600, 700)))
    store.save(pipeline)
    pipeline = open_pipeline(KILN, store)
    pipeline.process_chunk("kiln", build_kiln_chunk(range(700, 750)))
    assert len(read_tables(pipeline, "kiln")["model"]["position"]) == 128
    kinds = [event["kind"] for event in open_view(pipeline, "kiln").list_events()]
    assert [kind for kind in kinds if kind in ("stuck", "recovered")] == ["stuck", "recovered"]


def test_a_replay_records_only_on_request_and_in_bounded_memory():
    pipeline = open_pipeline(build_settings({"history_bytes": 100_000}, target=["temp"]))
    assert pipeline.history is None
    pipeline.keep_history()
    pipeline.process_chunk("kiln", build_kiln_chunk(range(30_000)))
    assert 0 < pipeline.history.store.size <= 100_000
    assert sum(read_tables(pipeline, "kiln")["model"]["count"]) == 30_000


def test_a_topic_without_a_case_leaves_no_history():
    pipeline, store = open_stored_pipeline()
    pipeline.process_envelopes(build_envelopes([(f"t{n}", {"other": n}) for n in range(50)]))
    store.save(pipeline)
    assert measure_history(store) == 0


def test_fields_that_come_and_go_keep_their_columns_across_a_restart():
    pipeline, store = open_stored_pipeline(build_settings(target=["y"]))
    pipeline.process_envelopes(build_envelopes([{"y": 1, "a": 2}, {"b": 3, "y": 2}]))
    store.save(pipeline)
    pipeline = open_pipeline(build_settings(target=["y"], counter=["total"]), store)
    pipeline.process_envelopes(build_envelopes([{}, {}, {"y": 3, "b": 4, "a": 5}]))
    fields = read_tables(pipeline, "t", fields=["a", "b"])["inputs"]["fields"]
    assert msgspec.json.encode(fields) == (
        b'[{"name":"a","value":[2.0,null,5.0]},{"name":"b","value":[null,3.0,4.0]}]'
    )


def test_without_times_a_target_with_gaps_lines_up_with_its_inputs():
    pipeline, _ = open_stored_pipeline(Settings())
    columns = [[None if n % 3 else n * n % 17 for n in range(90)], [n * n % 19 for n in range(90)]]
    pipeline.process_chunk("t", TableChunk(("y", "x"), columns))
    tables = read_tables(pipeline, "t", 30, 36, ["x"], target="y")
    assert (tables["model"]["position"], tables["model"]["actual"]["value"]) == (
        [30, 33, 36],
        [16, 1, 4],
    )
    assert tables["inputs"]["fields"][0]["value"] == columns[1][30:37]


def test_predictions_that_wait_for_labels_have_a_history():
    pipeline, _ = open_stored_pipeline(build_settings(target=["y"], prediction="p", id="id"))
    pipeline.process_envelopes(build_envelopes([{"id": n, "p": n, "x": -n} for n in range(30)]))
    inputs = read_tables(pipeline, "t", fields=["x", "p"])["inputs"]["fields"]
    assert {field["name"]: field["value"][-1] for field in inputs} == {"x": -29, "p": 29}
    pipeline.process_envelopes(build_envelopes([{"id": n, "y": n + 2} for n in range(30)]))
    pipeline.process_envelopes(build_envelopes([{"id": n, "p": 1, "y": 3} for n in range(30, 70)]))
    assert read_tables(pipeline, "t")["model"]["error"][-10:] == [2] * 10


def test_each_horizon_has_its_own_predictions():
    pipeline, _ = open_stored_pipeline(build_settings(target=["temp"], horizon=[1, 6, "30m"]))
    pipeline.process_chunk("kiln", build_kiln_chunk(range(600)))
    tables = [read_tables(pipeline, "kiln", horizon=h)["model"] for h in ("1", "6", "30m")]
    actual = tables[0]["actual"]["value"]
    for table, lag in zip(tables, (1, 6, 30), strict=True):
        assert table["baseline_error"][-1] == pytest.approx(
            abs(actual[-1] - actual[-1 - lag]), rel=1e-2
        )


def test_a_damaged_blob_costs_only_history():
    pipeline, store = open_stored_pipeline(Settings())
    for start, end in (0, 3000), (3000, 3100):
        pipeline.process_chunk("kiln", build_kiln_chunk(range(start, end), range(900, 1000)))
        store.save(pipeline)
    blobs, generator = store.blobs, random.Random(0)
    keys = sorted(key for key in blobs if key.startswith(HISTORY_PREFIX))
    for key in keys:
        data = bytearray(blobs[key])
        for _ in range(3):
            data[generator.randrange(min(len(data), 200))] = generator.randrange(256)
        store.blobs = blobs | {key: bytes(data)}
        pipeline = open_pipeline(Settings(), store)
        pipeline.process_chunk("kiln", build_kiln_chunk(range(3100, 4500)))
        store.save(pipeline)
        view = open_view(pipeline, "kiln")
        view.describe_history(), view.list_events(), view.read_range(-math.inf, math.inf, ["gas"])
        assert pipeline.get_target_models()[0].model.case_count == 4500
