"""The field table that the models of a stream share."""

import msgspec
import numpy as np
import pytest

from engine import FieldTable, decode_field_table, encode_field_table
from streamer.streams.model_group import ModelGroup, get_model_group
from streamer.streams.serialization import dump_stream, read_stream, restore_stream
from streamer.streams.stream import Stream
from tests.support.feeds import Replay, build_settings


def generate_records(count=600, names="abc"):
    values = np.random.default_rng(0).normal(size=(count, len(names))).cumsum(axis=0)
    return [dict(zip(names, row, strict=True)) for row in values.tolist()]


def get_predictions(replay, target):
    return [row["prediction"] for row in replay.rows if row["target"] == target]


def get_group(replay):
    return get_model_group(next(iter(replay.pipeline.get_target_models())).stream.state.address)


def get_model_events(replay, target):
    field_kinds = ("anomaly", "input_drift", "stuck", "missing")
    return [
        (event.kind, event.case, event.detail | {"related": None})
        for event in replay.pipeline.events
        if event.target == target and event.detail.get("kind", event.kind) not in field_kinds
    ]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"horizon": 0},
        {"model": "classic"},
        {"shared_scale": True},
        {"importance": True, "control": True, "ensemble": 2},
    ],
)
def test_other_targets_change_no_result(options):
    records = generate_records(1500)
    for record in records[1000:]:
        record["a"], record["c"] = 50 * record["a"], 50 * record["c"]
    shared = Replay(records, **options)
    for index, target in enumerate("abc"):
        alone = Replay(records, target=[target], **options)
        assert get_predictions(shared, target) == get_predictions(alone, target)
        # A field's monitor depends on whether it is a target.
        shared_entry, entry = shared.summary["streams"][index], alone.summary["streams"][0]
        assert shared_entry | {"faults": []} == entry | {"faults": []}
        assert get_model_events(shared, target) == get_model_events(alone, target)


def test_a_field_advances_once_for_each_row():
    replay = Replay(generate_records(), ensemble=2)
    table = get_group(replay).field_table
    assert sorted(table.indices) == ["a", "b", "c"]
    assert table.get_fields()["drift"]["count"].tolist() == [600] * 3


@pytest.mark.parametrize(("horizon", "changed_names"), [(0, "c"), (1, "abc"), (3, "abc")])
def test_no_prediction_reads_its_future(horizon, changed_names):
    records = generate_records()
    changed = [*records[:-1], records[-1] | dict.fromkeys(changed_names, 3.0)]
    first, second = (Replay(feed, horizon=horizon) for feed in (records, changed))
    assert get_predictions(first, "c") == get_predictions(second, "c")


def test_a_rare_target_reads_the_change_between_its_own_cases():
    records = generate_records(5000, "ab")
    for record in records[::10]:
        record["rare"] = 2 * record["a"] + record["b"]
    shared, alone = (Replay(records, horizon=0, target=target) for target in ([], ["rare"]))
    assert shared.summary["streams"][2]["mae"] < 1.2 * alone.summary["streams"][0]["mae"]


def test_an_event_names_the_inputs_of_its_own_case():
    names = [f"x{index}" for index in range(40)]
    records = generate_records(400, names)
    for record in records:
        record |= {name: (index + 1) * record["x0"] for index, name in enumerate(names[:32])}
        record["y"] = record["x39"]
    replay = Replay(records, target=["y"], horizon=0)
    events = {event.kind: event.detail for event in reversed(replay.pipeline.events)}
    assert events["collapse"] == {"inputs": names[:32]}
    assert events["leak"] == {"inputs": ["x39"]}


def test_labels_that_arrive_by_id_select_inputs():
    inputs = np.random.default_rng(0).normal(size=(1000, 40)).tolist()
    messages = []
    for index, row in enumerate(inputs):
        messages.append({"id": index, "guess": 0.5} | {f"x{n}": x for n, x in enumerate(row)})
        if index >= 5:
            messages.append({"id": index - 5, "y": inputs[index - 5][-1]})
    replay = Replay(messages, target=["y"], prediction="guess", id="id")
    assert "x39" in get_group(replay).targets["y"].model.inputs


def test_an_invalid_index_in_a_saved_field_is_rejected():
    table = FieldTable()
    table.add_fields(["a", "b"])
    table.get_fields()["series"]["outlier_filter"]["initial_count"][1] = -1
    with pytest.raises(ValueError, match="initial_count"):
        decode_field_table(encode_field_table(table))


def test_a_saved_table_must_hold_every_input():
    replay = Replay(generate_records(20))
    old = get_group(replay).stream
    saved = read_stream(dump_stream(get_group(replay)))
    saved = msgspec.structs.replace(saved, field_table=encode_field_table(FieldTable()))
    stream = Stream(old.key, old.name, old.origin, old.options, build_settings().limits)
    with pytest.raises(ValueError, match="not in the stream's field table"):
        restore_stream(ModelGroup(stream), saved)
