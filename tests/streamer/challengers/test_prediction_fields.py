"""Several --prediction fields: a champion and its challengers."""

import math
import random

import numpy as np
import pytest

from benchmarks.challengers import find_first_wins
from streamer.config.loading import load_settings
from streamer.core.errors import InputError
from tests.support.comparisons import generate_orders, load_options, run_feed, run_stream
from tests.support.feeds import MemoryCheckpointStore, Replay, build_envelopes

FLAGS = {"target": "minutes", "prediction": ["eta", "good", "bad"]}


def delay_labels(orders, delay):
    """Return each order as a prediction, and its label `delay` predictions later."""
    messages = []
    for index in range(len(orders) + delay):
        if index < len(orders):
            quote = {name: value for name, value in orders[index].items() if name != "minutes"}
            messages.append(("quotes", quote | {"order": index}))
        if (due := index - delay) >= 0:
            messages.append(("labels", {"order": due, "minutes": orders[due]["minutes"]}))
    return messages


def test_challengers_have_their_exact_scores_and_a_verdict():
    orders = list(generate_orders(1500))
    summary, events = run_feed(orders, **FLAGS)
    good, bad = (entry := summary["streams"][0])["models"]
    for model in (good, bad):
        errors = np.array([order[model["name"]] - order["minutes"] for order in orders[1:]])
        assert model["mae"] == pytest.approx(abs(errors).mean())
        assert (model["bias"], model["rmse"]) == pytest.approx((errors.mean(), errors.std()), 0.01)
        assert (model["champion_mae"], model["scored"]) == (entry["mae"], entry["scored"])
        assert model["baseline_mae"] == entry["baseline_mae"]
    assert (good["verdict_vs_champion"], bad["verdict_vs_champion"]) == ("better", "worse")
    verdicts = {(e.field, e.detail["verdict"]) for e in events if e.kind == "verdict_vs_champion"}
    assert verdicts == {("good", "better"), ("bad", "worse")}


def test_challengers_are_not_inputs_and_change_no_other_figure():
    orders = list(generate_orders(300))
    alone = [{name: order[name] for name in ("minutes", "eta")} for order in orders]
    entry = run_stream(orders, **FLAGS)
    del entry["models"]
    assert entry == run_stream(alone, target="minutes", prediction="eta")


def test_a_challenger_that_skips_hard_cases_is_compared_on_the_others_only():
    rng = random.Random(0)
    errors = [rng.gauss(0, 10 if index % 2 else 1) for index in range(2000)]
    records = [{"y": 0, "a": e, "b": "n/a" if i % 2 else e} for i, e in enumerate(errors)]
    (model,) = (entry := run_stream(records, target="y", prediction=["a", "b"]))["models"]
    assert (model["scored"], model["missing"]) == (999, 1000)
    assert model["mae"] == model["champion_mae"] < entry["mae"] / 3
    assert (model["mae_vs_champion"], model["verdict_vs_champion"]) == (1, "undecided")


def test_late_labels_score_each_prediction_against_its_own_label_across_a_restart():
    orders, store = list(generate_orders(900)), MemoryCheckpointStore()
    envelopes = build_envelopes(delay_labels(orders, 40))
    flags = FLAGS | {"id": "order", "slice": "region"}
    run_feed(envelopes[:700], store, **flags)
    entry = run_stream(envelopes[700:], store, **flags)
    assert entry == run_stream(envelopes, **flags)
    scored = orders[41:]  # The earlier ones were predicted before any label was known.
    for model in entry["models"]:
        errors = [abs(order[model["name"]] - order["minutes"]) for order in scored]
        assert (model["scored"], model["mae"]) == (len(errors), pytest.approx(np.mean(errors)))
    north = [abs(o["eta"] - o["minutes"]) for o in scored if o["region"] == "north"]
    assert {s["value"]: s["mae"] for s in entry["slices"]}["north"] == pytest.approx(np.mean(north))


def test_a_label_message_cannot_revise_a_challengers_prediction():
    messages = []
    for index in range(50):
        messages += [{"n": index, "a": 1, "b": 3}, {"n": index, "y": 0, "b": 0}]
    (model,) = run_stream(messages, target="y", prediction=["a", "b"], id="n")["models"]
    assert model["mae"] == 3


def test_class_probabilities_score_as_they_would_as_the_champion():
    rng, records = random.Random(0), []
    for _ in range(400):
        p, q = rng.random(), rng.random()
        records.append({"y": rng.random() < p, "a": q, "b": p, "c": {"1": p, "0": 1 - p}})
    expected = run_stream(records, target="y", prediction="b")
    for model in run_stream(records, target="y", prediction=["a", "b", "c"])["models"]:
        for key in ("mae", "log_loss", "brier", "auc"):
            assert model[key] == pytest.approx(expected[key], rel=1e-5)


def test_a_challengers_nonsense_class_does_not_affect_the_champion():
    records = [{"y": n % 3 == 0, "a": 0.3, "b": f"error {n}" if n % 2 else 0.6} for n in range(200)]
    entry = run_stream(records, target="y", prediction=["a", "b"])
    assert entry["log_loss"] == run_stream(records, target="y", prediction="a")["log_loss"]
    assert entry["models"][0]["missing"] == 100


def test_five_equal_challengers_rarely_win_and_a_gain_of_10_percent_is_found():
    assert np.isfinite(find_first_wins(feed_count=60, case_count=3000).min(axis=1)).mean() <= 0.05
    delays = find_first_wins(feed_count=20, case_count=2000, gain=0.1)[:, 0]
    assert np.median(delays) <= 800


def test_more_challengers_need_more_evidence():
    delays = [np.median(find_first_wins(20, 2000, 0.1, count)[:, 0]) for count in (1, 30)]
    assert delays[0] < delays[1] < math.inf


def test_adding_or_reordering_challengers_keeps_scores_and_removing_one_keeps_a_copy():
    orders, store = list(generate_orders(300)), MemoryCheckpointStore()
    run_feed(orders[:100], store, target="minutes", prediction=["eta", "good"])
    entry = run_stream(orders[100:], store, target="minutes", prediction=["eta", "bad", "good"])
    assert {m["name"]: m["scored"] for m in entry["models"]} == {"bad": 200, "good": 299}
    assert not store.aside
    entry = run_stream(orders[:1], store, target="minutes", prediction="eta")
    assert entry["cases"] == 301 and "challenger good" in store.aside[0][2]


def test_the_predictions_file_has_a_column_for_each_challenger_and_slice():
    records = [{"y": "cat", "a": "cat", "b": "dog", "shop": s} for s in ["=1+1", "a,b", None] * 4]
    settings = load_options(target="y", prediction=["a", "b"], slice="shop", task="classification")
    replay = Replay(records, settings)
    assert replay.get_column("challenger:b") == ["dog"] * 12
    assert replay.get_column("slice:shop") == ["'=1+1", "a,b", ""] * 4


def test_a_continued_predictions_file_keeps_its_columns(tmp_path):
    orders, store, path = list(generate_orders(20)), MemoryCheckpointStore(), tmp_path / "p.csv"
    flags = {"target": "minutes", "predictions": str(path)}
    run_feed(orders[:10], store, prediction=["eta", "good"], **flags)
    run_feed(orders[10:], store, prediction=["eta", "bad", "good"], **flags)
    header, *lines = path.read_text().splitlines()
    assert header.endswith("anomaly_score,challenger:good")
    assert [float(line.split(",")[12]) for line in lines] == [order["good"] for order in orders]


def test_each_topic_has_its_own_challengers_and_slices(tmp_path):
    (path := tmp_path / "a.toml").write_text(
        'target = "y"\nprediction = "a"\n'
        '[topics.shop]\nprediction = ["b", "a"]\nslice = "region"\nchallenger = "m:f"\n'
    )
    settings = load_settings(path, {}, {})
    shop = settings.get_topic_options("shop")
    assert (shop.prediction, shop.challenger_names, shop.slice) == ("b", ("a", "m:f"), ("region",))
    assert (settings.defaults.prediction, settings.defaults.challenger_names) == ("a", ())


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"prediction": ["a", "a"]}, "'a' is given twice"),
        ({"prediction": ["a", "y"]}, "both --target and --prediction"),
        ({"prediction": list(map(str, range(34)))}, "at most 32 challengers"),
        ({"challenger": "models"}, "MODULE:FACTORY"),
        ({"slice": list("abcdefghi")}, "at most 8"),
        ({"slice": "y", "prediction": "a", "id": "n"}, "read with the prediction"),
    ],
)
def test_invalid_options_are_refused(flags, message):
    with pytest.raises(InputError, match=message):
        load_settings(None, flags | {"target": "y"}, {})
