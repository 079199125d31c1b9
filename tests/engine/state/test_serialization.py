import msgspec
import numpy as np
import pytest
from isal.isal_zlib import crc32

from engine import Model, ModelConfig, get_state_schema, register_state_schema
from engine.state import conversion
from engine.state.conversion import iterate_fields
from engine.state.migrations import MIGRATIONS, Migration
from engine.state.schema_registry import Schema, compute_schema_hash, encode_schema
from tests.support.models import generate_wave, run_model


def train_model(**options):
    model, y = Model(ModelConfig(**options)), generate_wave(150)
    run_model(model, np.digitize(y, [19, 22]) if model.config.classify else y, [np.roll(y, -1)])
    return model


def decode_document(model):
    return msgspec.msgpack.decode(model.dump()[:-4])


def encode_document(document):
    body = msgspec.msgpack.encode(document)
    return body + crc32(body).to_bytes(4, "little")


def read_fields(model):
    return {path: field.tobytes() for path, field in iterate_fields(model.arrays)}


def dump_arrays(model, arrays, version=None):
    """Serialize `model` as a release whose state was `arrays` would have."""
    dtypes = {name: array.dtype for name, array in arrays.items()}
    schema = encode_schema(Schema(len(MIGRATIONS) if version is None else version, dtypes))
    changes = {
        "schema": schema,
        "schema_hash": compute_schema_hash(schema),
        "shapes": {name: array.shape for name, array in arrays.items()},
        "arrays": {name: array.tobytes() for name, array in arrays.items()},
    }
    return encode_document(decode_document(model) | changes)


def split_fields(records):
    return {name: records[name] for name in records.dtype.names}


def join_fields(fields):
    dtype = [(name, field.dtype, field.shape[1:]) for name, field in fields.items()]
    records = np.zeros(len(next(iter(fields.values()))), dtype)
    for name, field in fields.items():
        records[name] = field
    return records


@pytest.fixture
def add_migration(monkeypatch):
    def append_migration(migration):
        monkeypatch.setattr(conversion, "MIGRATIONS", [*MIGRATIONS, migration])
        conversion.migrate_path.cache_clear()

    yield append_migration
    conversion.migrate_path.cache_clear()


def test_fields_can_be_added_removed_renamed_moved_and_reordered(add_migration):
    model = train_model()
    arrays = model.arrays
    training = split_fields(arrays["training"])
    del training["momentum"]  # The newer schema adds it, with a default that is not zero.
    training["obsolete"] = np.ones(1)
    training["steps"], training["gathered"] = training["gathered"], training["steps"]
    arrays["generator"] = training.pop("random")
    arrays["training"] = join_fields(dict(reversed(training.items())))
    arrays["weights"] = arrays.pop("parameters")
    del arrays["layers"]  # The newer schema adds a whole array.
    data = dump_arrays(model, arrays)
    moved = {
        "training.obsolete": None,
        "training.steps": "training.gathered",
        "training.gathered": "training.steps",
        "generator": "training.random",
        "weights": "parameters",
    }
    add_migration(Migration(moved))

    loaded = Model.load(data)
    model.arrays["layers"]["update_ratio"] = 0
    assert read_fields(loaded) == read_fields(model)
    y = generate_wave(50, seed=1)
    assert (run_model(loaded, y)["prediction"] == run_model(model, y)["prediction"]).all()


def test_an_array_valued_field_can_be_extended_only_by_declaration(add_migration):
    model = train_model(classify=True)
    arrays = model.arrays
    expected = arrays["classifier"]["switch_gains"] = [1, 2, 3, 0, 0]
    fields = split_fields(arrays["classifier"])
    arrays["classifier"] = join_fields(fields | {"switch_gains": fields["switch_gains"][:, :3]})
    data = dump_arrays(model, arrays)
    with pytest.raises(ValueError, match=r"classifier\.switch_gains is float64 \(1, 3\)"):
        Model.load(data)
    add_migration(Migration({}, extended=("classifier.switch_gains",)))
    assert Model.load(data).arrays["classifier"]["switch_gains"][0].tolist() == expected


def test_an_unknown_field_or_array_or_a_newer_schema_is_an_error():
    model = train_model()
    arrays = model.arrays
    training = join_fields(split_fields(arrays["training"]) | {"extra": np.ones(1)})
    with pytest.raises(ValueError, match=r"training\.extra is unknown"):
        Model.load(dump_arrays(model, arrays | {"training": training}))
    with pytest.raises(ValueError, match="extra is unknown"):
        Model.load(dump_arrays(model, arrays | {"extra": np.ones(1)}))
    with pytest.raises(ValueError, match="schema version 99"):
        Model.load(dump_arrays(model, arrays, version=99))


def test_a_schema_can_be_stored_apart_from_its_models():
    model = train_model(control=True)
    assert get_state_schema() in model.dump()
    assert get_state_schema() not in model.dump(include_schema=False)
    assert Model.load(model.dump(include_schema=False)).dump() == model.dump()

    schema = get_state_schema() + b"\n\n"
    changes = {"schema": None, "schema_hash": compute_schema_hash(schema)}
    data = encode_document(decode_document(model) | changes)
    with pytest.raises(ValueError, match="not registered"):
        Model.load(data)
    register_state_schema(schema)
    assert read_fields(Model.load(data)) == read_fields(model)


@pytest.mark.parametrize(
    "arrays", ['{"a":"|O"}', '{"a":[4,[["x",0,[],"<f8"]]]}', '{"a.b":"<f8"}', "[]", "{"]
)
def test_an_invalid_schema_is_rejected(arrays):
    with pytest.raises(ValueError, match="schema is invalid"):
        register_state_schema(f'{{"version":0,"arrays":{arrays}}}'.encode())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format": 3}, "format 3"),
        ({"extra": 1}, "unknown field"),
        ({"size": [4097, 1, 1]}, "input count"),
        ({"size": [33, 1, 1]}, "shapes"),
        ({"candidates": ["other"]}, "include its inputs"),
        ({"field_table": b"damaged"}, "checksum"),
        ({"size": [1, 0, 1]}, "output count"),
        ({"size": [1, 1, 0]}, "forecast count"),
        ({"size": [1, 1, 10**12]}, "forecast count"),
        ({"size": [1, 1, 2]}, "shapes"),
        ({"inputs": []}, "input count"),
        ({"inputs": ["a", "a"]}, "distinct"),
        ({"free_forecast_indices": [1]}, "free forecast index"),
        ({"free_forecast_indices": [1, 1]}, "distinct"),
        ({"arrays": {}}, "shapes"),
        ({"arrays": {"extra": b""}}, "not in its schema"),
        ({"config": {"extra": 1}}, r"config\.extra is unknown"),
        ({"config": {"horizon": 10**9}}, "horizon"),
        ({"config": {"horizon": 0}}, r"plan\.horizon"),
        ({"config": {"shape": [10**9]}}, "layer width"),
        ({"config": {"ensemble": 10**9}}, "ensemble"),
        ({"config": {"seed": -1}}, "seed"),
    ],
)
def test_an_inconsistent_document_is_rejected(changes, message):
    with pytest.raises(ValueError, match=message):
        Model.load(encode_document(decode_document(train_model()) | changes))


def test_a_truncated_array_or_a_missing_auxiliary_model_is_rejected():
    document = decode_document(train_model(control=True))
    with pytest.raises(ValueError, match="auxiliary models"):
        Model.load(encode_document(document | {"auxiliary_models": []}))
    document["arrays"]["parameters"] = document["arrays"]["parameters"][:-4]
    with pytest.raises(ValueError, match="array parameters has"):
        Model.load(encode_document(document))


@pytest.mark.parametrize("classify", [False, True])
@pytest.mark.parametrize("name", ["auto", "classic"])
def test_any_integer_is_rejected_or_leaves_the_model_usable(name, classify):
    options = {"model": name, "classify": classify, "horizon": 2, "importance": True}
    model, rejected = train_model(**options, control=True, shuffled=True), set()
    y = np.arange(70.0) % 3
    for path, field in iterate_fields(model.arrays):
        if field.dtype.kind != "i" or field.size == 0:
            continue
        is_fixed_point = path.endswith((".swings", ".by_case", ".stored_forecasts"))
        original, limits = field.copy(), np.iinfo(field.dtype)
        for value in (limits.min, -5, 0, min(10**9, limits.max), limits.max // 2, limits.max):
            field[...] = value
            try:
                loaded = Model.load(model.dump())
            except ValueError as error:
                assert path in str(error)
                rejected.add((path, value))
            else:
                assert len(run_model(loaded, y, [y])) == len(y)
        field[...] = original
        assert (path, -5) in rejected or is_fixed_point
    assert {("layers.width", 0), ("layers.first_weight", 10**9)} <= rejected


@pytest.mark.parametrize("code", [-1, 3, 0.5, np.nan])
def test_a_class_code_that_is_stored_as_a_float_is_checked(code):
    model = train_model(classify=True)
    model.arrays["pending_forecasts"]["predictions"] = code
    with pytest.raises(ValueError, match="class codes"):
        Model.load(model.dump())
