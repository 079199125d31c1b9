import random

import pytest

from tests.support.feeds import START, Replay, build_message, build_tick

JUDGE = {"target": ["y"], "prediction": "p"}
JOIN = JUDGE | {"id": "n"}


def build_prediction(n, p, **more):
    return {"n": n, "p": p, **more}


def build_label(n, y, **more):
    return {"n": n, "y": y, **more}


def get_scored_cases(replay):
    return [(row["actual"], row["prediction"], row["baseline"]) for row in replay.rows]


def test_the_users_prediction_is_the_model_and_never_an_input():
    replay = Replay([{"x": n, "y": 2 * n, "p": 2 * n + 0.5} for n in range(20)], **JUDGE)
    (stream,) = replay.summary["streams"]
    assert (stream["mae"], stream["baseline_mae"], stream["scored"]) == (0.5, 2, 19)
    assert stream["challenger_mae"] > 0
    assert replay.pipeline.get_target_models()[0].model.inputs == ["x"]


def test_a_case_without_a_prediction_is_counted_and_not_scored():
    replay = Replay([{"y": 1, "p": 1}, {"y": 2}, {"y": 3, "p": "?"}, {"y": 4, "p": 5}], **JUDGE)
    (stream,) = replay.summary["streams"]
    assert (stream["cases"], stream["scored"], replay.rejected) == (4, 1, {"bad_prediction": 2})


def test_targets_come_later_out_of_order_and_on_another_topic():
    replay = Replay(
        [
            ("model", build_prediction(1, 10)),
            ("facts", build_label("1", 11)),
            ("model", build_prediction(2, 20, ts=START + 5)),
            ("model", build_prediction(3, 30, ts=START + 6)),
            ("facts", build_label(3, 33, ts=START + 9)),
            ("model", build_prediction(4, 40)),
            ("facts", build_label(2, 22, ts=START + 7)),
            ("facts", build_label(4.0, 44)),
        ],
        **JOIN,
    )
    assert replay.series == {("model", "y"): [11, 33, 22, 44]}
    assert get_scored_cases(replay)[1:] == [
        ("33.0", "30.0", "11.0"),
        ("22.0", "20.0", "11.0"),
        ("44.0", "40.0", "33.0"),
    ]
    assert replay.rejected == {}


def test_thousands_may_wait_at_once():
    ids = list(range(1, 2000))
    later = random.Random(0).sample(ids, len(ids))
    feed = [
        build_prediction(0, 0),
        build_label(0, 0),
        *(build_prediction(n, n + 1) for n in ids),
        *(build_label(n, n) for n in later),
    ]
    replay = Replay(feed, **JOIN)
    assert replay.values == [0, *later]
    assert replay.summary["streams"][0]["mae"] == 1


@pytest.mark.parametrize(
    ("feed", "rejected"),
    [
        (
            [build_label(2, 5), build_prediction(2, 5)],
            {"no_prediction": 1, "prediction_after_target": 1},
        ),
        ([build_prediction(1, 5)], {"prediction_after_target": 1}),
        ([build_prediction(1, 5, y=5)], {"prediction_after_target": 1}),
        ([build_label(1, 5)], {"no_prediction": 1}),
        ([build_prediction(2, 5), build_prediction(2, 6)], {"duplicate_prediction": 1}),
        ([build_prediction(2, "soon")], {"bad_prediction": 1}),
        ([build_prediction(2, 5), build_label(2, "lost")], {"not_a_number": 1}),
        ([{"p": 5}, {"y": 5}], {"no_id": 2}),
    ],
)
def test_what_cannot_be_joined_is_counted(feed, rejected):
    replay = Replay([build_prediction(1, 1), build_label(1, 2), *feed], **JOIN)
    assert (replay.values, replay.rejected) == ([2], rejected)


def test_a_prediction_restated_with_its_target_does_not_replace_the_first():
    replay = Replay(
        [build_prediction(1, 1, y=1), build_prediction(2, 7), build_prediction(2, 9, y=9)], **JOIN
    )
    assert get_scored_cases(replay)[1] == ("9.0", "7.0", "1.0")


def test_the_oldest_expire_when_too_many_wait():
    feed = [build_prediction(n, n) for n in range(5)] + [build_label(n, n) for n in range(5)]
    replay = Replay(feed, limits={"waiting_predictions": 3}, **JOIN)
    assert replay.values == [2, 3, 4]
    assert replay.rejected == {"prediction_expired": 2, "no_prediction": 2}


def test_predictions_expire_with_time():
    feed = [build_message(build_prediction(n, n), at=START + 1800 * n) for n in (0, 1)]
    feed += [build_tick(START + 3700), build_label(0, 0), build_label(1, 1)]
    replay = Replay(feed, limits={"prediction_wait": "1h"}, **JOIN)
    assert (replay.values, replay.rejected["prediction_expired"]) == ([1], 1)


def test_one_target_answers_every_model_that_predicted_it():
    replay = Replay(
        [
            ("a", build_prediction(1, 4)),
            ("b", build_prediction(1, 6)),
            ("facts", build_label(1, 5)),
        ],
        **JOIN,
    )
    assert replay.series == {("a", "y"): [5], ("b", "y"): [5]}


def test_streams_that_count_their_own_ids_do_not_answer_each_other():
    feed = [
        ("a", build_prediction(1, 4)),
        ("b", build_prediction(1, 6)),
        ("a", build_label(1, 5)),
        ("c", build_prediction(1, 0)),
    ]
    replay = Replay([*feed, ("b", build_label(1, 7)), ("c", build_label(1, 9))], **JOIN)
    assert replay.series == {("a", "y"): [5], ("b", "y"): [7], ("c", "y"): [9]}


def test_predicted_classes():
    pairs = [("cat", "cat"), ("dog", "dog"), ("cat", "fox"), ("cat", "cat"), ("dog", "dog")]
    replay = Replay([{"y": y, "p": p} for y, p in pairs], **JUDGE)
    assert replay.get_column("prediction")[1:] == ["dog", "fox", "cat", "dog"]
    assert replay.summary["streams"][0]["mae"] == 0.25


def test_class_probabilities_get_a_brier_score():
    feed = [
        m
        for n in range(6)
        for m in (build_prediction(n, {"cat": 0.25, "dog": 0.75}), build_label(n, "dog"))
    ]
    replay = Replay(feed, **JOIN)
    assert (replay.rows[-1]["prediction"], replay.rows[-1]["probability"]) == ("dog", "0.75")
    assert replay.summary["streams"][0]["brier"] == pytest.approx(2 * 0.25**2)


def test_a_number_is_the_probability_of_on_even_before_any_target_has_come():
    feed = [
        build_prediction(0, 0.9),
        build_label(0, True),
        build_prediction(1, 0.25),
        build_prediction(2, 1),
        build_label(1, True),
        build_label(2, True),
    ]
    replay = Replay(feed, **JOIN)
    assert get_scored_cases(replay)[1:] == [("1", "0", "1"), ("1", "1", "1")]
    assert replay.get_column("probability")[1:] == ["0.75", "1.0"]
