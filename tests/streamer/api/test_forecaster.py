import copy
import random
from datetime import UTC, datetime
from decimal import Decimal

import msgspec
import numpy as np
import pytest

from streamer import Forecaster, InputError
from tests.support.feeds import START, Replay
from tests.support.models import generate_wave

Y, A = generate_wave(400), generate_wave(400, seed=1, period=9)
TIMES = START + 600.0 * np.arange(400) + 90_000 * (np.arange(400) > 200)
ROWS = [{"a": a, "on": bool(a > 20)} for a in A.tolist()]
COLUMNS = {"a": A, "on": A > 20}
horizons = pytest.mark.parametrize("horizon", [0, 1, 5])


def learn_each_case(model, y=Y, rows=ROWS):
    predictions = []
    for x, target, time in zip(rows, y, TIMES, strict=False):
        predictions.append(model.predict_one(x, time))
        model.learn_one(x, target, time)
    return predictions


@horizons
def test_cases_arrays_and_the_daemons_pipeline_agree_bit_for_bit(horizon):
    single, bulk = Forecaster(horizon=horizon), Forecaster(horizon=horizon)
    predictions = learn_each_case(single)
    np.testing.assert_array_equal(
        np.array(predictions, float), bulk.learn_many(COLUMNS, Y, TIMES).prediction
    )
    assert single.ahead() == bulk.ahead()
    assert single.summary() == bulk.summary()

    messages = [x | {"y": y, "time": t} for x, y, t in zip(ROWS, Y, TIMES, strict=True)]
    replay = Replay(messages, target=["y"], inputs=["a", "on"], horizon=horizon)
    assert [float(p) if p else None for p in replay.get_column("prediction")] == predictions
    assert single.summary().items() <= replay.summary["streams"][0].items()


def test_no_mix_of_questions_changes_what_is_learned():
    choices = random.Random(0)
    quiet, asked = Forecaster(), Forecaster()
    for case, y in enumerate(generate_wave(600).tolist()):
        x, other = (
            {name: y + choices.random() for name in choices.sample(names, 2)}
            for names in ("abcdefgh"[: 2 + case // 100], "abcdefghij")
        )
        time = 1_800_000_000 + 60 * case + 10_000 * (case // 250)
        for question in choices.choices([x, x, other], k=choices.randrange(3)):
            asked.predict_one(question, time)
        for model in (quiet, asked):
            model.learn_one(x, y, time)
    assert asked.dump() == quiet.dump()


def test_predicting_changes_nothing():
    asked, left_alone = Forecaster(), Forecaster()
    for x, y in zip(ROWS, Y, strict=True):
        asked.predict_one({"a": 1e6, "other": "word"})
        asked.predict_one(x)
        for model in (asked, left_alone):
            model.learn_one(x, y)
    assert asked.dump() == left_alone.dump()


@horizons
@pytest.mark.parametrize("clone", [lambda model: Forecaster.load(model.dump()), copy.deepcopy])
def test_a_saved_or_copied_model_goes_on_alone(horizon, clone):
    model = Forecaster(horizon=horizon)
    learn_each_case(model, Y[:100])
    assert learn_each_case(clone(model)) == learn_each_case(model)


def test_a_forecast_has_an_interval_and_a_horizon_has_one_for_each_case():
    model = Forecaster(horizon=3)
    assert model.forecast_one() is None
    model.learn_many(None, Y)
    assert all(f.lower < f.prediction < f.upper for f in model.ahead())
    ahead = [forecast.prediction for forecast in model.ahead()]
    assert model.learn_many(None, [20, 20, 20]).prediction.tolist() == ahead


@horizons
def test_classes_come_back_as_they_were_given(horizon):
    labels = [("idle", True, 7)[case % 3] for case in range(400)]
    single, bulk = (Forecaster(task="classification", horizon=horizon) for _ in range(2))
    predictions = learn_each_case(single, labels)
    assert predictions == bulk.learn_many(COLUMNS, labels, TIMES).prediction.tolist()
    assert predictions[-3:] == [True, 7, "idle"]
    chances = single.predict_proba_one(ROWS[0])
    assert sum(chances.values()) == pytest.approx(1)
    assert chances[True] == single.forecast_one(ROWS[0]).probability


def test_words_are_categories():
    random, model = np.random.default_rng(0), Forecaster()
    levels = {"eco": 10.0, "boost": 30.0, "off-peak": 15.0}
    for mode in random.choice(list(levels), 3000):
        model.learn_one({"mode": mode}, levels[mode] + random.normal(0, 0.1))
    for mode, level in levels.items():
        assert model.predict_one({"mode": mode}) == pytest.approx(level, abs=1)


@pytest.mark.parametrize("spell", [str, Decimal, np.float64])
def test_any_spelling_of_a_number_is_the_same(spell):
    rows = [{"a": spell(row["a"]), "on": row["on"]} for row in ROWS]
    assert learn_each_case(Forecaster(), map(spell, Y.tolist()), rows) == learn_each_case(
        Forecaster()
    )


def test_any_spelling_of_a_time_is_the_same():
    moments = [datetime.fromtimestamp(time, UTC) for time in TIMES]
    spellings = TIMES * 1000, moments, [m.isoformat() for m in moments], TIMES.astype("M8[s]")
    expected = Forecaster().learn_many(None, Y, TIMES).prediction
    for times in spellings:
        np.testing.assert_array_equal(Forecaster().learn_many(None, Y, times).prediction, expected)


def test_drift_is_listed():
    y = np.random.default_rng(0).normal(size=6000) * np.where(np.arange(6000) < 5000, 1, 5)
    model = Forecaster()
    model.learn_many(None, y)
    assert 5000 <= model.summary()["drift_at"][0] < 5100


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.learn_one({"new": 1}, float("nan")), "y must be a finite number"),
        (lambda model: model.learn_one({"new": 1}, "warm"), "task='classification'"),
        (lambda model: model.learn_one({"new": [1]}, 1.0), r"x\['new'\] is a list"),
        (lambda model: model.learn_one({"new": 1}, 1.0, "noon"), "not a time"),
        (lambda model: model.learn_many({"new": [1, 2]}, [1, np.nan]), r"y\[1\] must be a finite"),
        (lambda model: model.learn_many({"new": [1]}, [1, 2]), "there are 2 cases"),
        (lambda model: model.learn_many({"new": ["a"]}, [1]), "must hold numbers"),
        (lambda model: model.load(model.dump()[:-9]), "not a saved Forecaster"),
        (lambda model: Forecaster(horizon=-1), "horizon: a number of cases must be"),
    ],
)
def test_bad_input_is_named_and_leaves_the_model_as_it_was(call, message):
    model = Forecaster()
    learn_each_case(model, Y[:20])
    before = model.dump()
    with pytest.raises(InputError, match=message):
        call(model)
    assert model.dump() == before


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format": 3}, "format 3"),
        ({"extra": 1}, "unknown field"),
        ({"ahead": []}, "0 forecasts for horizon 2"),
        ({"labels": ["a"]}, "labels do not cover"),
        ({"interval_count": -1}, "interval_count"),
    ],
)
def test_an_inconsistent_dump_is_rejected(changes, message):
    model = Forecaster(task="classification", horizon=2)
    model.learn_many(None, list("abcabc"))
    document = msgspec.msgpack.decode(model.dump()) | changes
    with pytest.raises(InputError, match=message):
        Forecaster.load(msgspec.msgpack.encode(document))


@pytest.mark.parametrize("task", ["regression", "classification"])
@pytest.mark.parametrize("input_count", [2, 40])
def test_no_order_of_predictions_changes_what_is_learned(task, input_count):
    random = np.random.default_rng(0)
    quiet, busy = Forecaster(task=task), Forecaster(task=task)

    def sample_inputs(index):
        names = range(input_count + random.integers(1 + index // 200))
        return {f"x{name}": random.normal(scale=1 + index / 50) for name in names}

    for index in range(900):
        x, time = sample_inputs(index), 1.8e9 + 60 * index + 1e5 * (index // 300)
        y = x[f"x{input_count - 1}"] if task == "regression" else int(abs(x["x0"]) // 5)
        for action in random.integers(24, size=2):
            if action == 0:
                busy.predict_one(sample_inputs(index) | {f"unknown{index}": 1e6}, time)
            elif action == 1:
                busy.predict_one(dict.fromkeys(x, 1e6), time)
            elif action == 2:
                assert busy.summary() == quiet.summary()
            elif action == 3:
                expected = Forecaster.load(quiet.dump()).forecast_one(x, time)
                assert busy.forecast_one(x, time) == expected
            elif action > 8:
                busy.predict_one(x, time)
        busy.learn_one(x, y, time)
        quiet.learn_one(x, y, time)
    busy.predict_one(x)
    assert busy.dump() == quiet.dump()


def test_a_dict_that_changes_after_its_prediction_is_learned_as_it_is_then():
    predicting, learning, x = Forecaster(), Forecaster(), {}
    for number in range(40):
        x["a"] = -1.0
        predicting.predict_one(x)
        x["a"] = float(number % 7)
        for model in (predicting, learning):
            model.learn_one(x, 2 * x["a"])
    assert predicting.dump() == learning.dump()
