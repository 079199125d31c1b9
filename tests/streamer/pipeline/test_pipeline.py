import json
import random
from pathlib import Path

import msgspec
import pytest
from structlog.testing import capture_logs

from streamer.config.settings import Settings
from streamer.core.errors import InputError, StreamerError
from streamer.core.rejections import REMEDIES
from streamer.files.chunks import TableChunk
from streamer.outputs.callbacks import CallbackOutput
from streamer.outputs.predictions import PredictionsFile
from streamer.reporting.summary import summarize_pipeline
from streamer.runtime.pipelines import open_pipeline
from tests.support.feeds import (
    START,
    Replay,
    build_envelopes,
    build_message,
    build_settings,
    build_tick,
    read_rows,
)


def test_the_summary_has_the_fixed_names_and_no_figure_before_it_exists():
    summary = Replay([("a", "1"), ("a", "3"), ("b", "1"), ("b", "%")]).summary
    a, b = json.loads(json.dumps(summary, allow_nan=False))["streams"]
    assert (a["cases"], a["scored"], a["baseline_mae"], a["mean_mae"]) == (2, 1, 2, 2)
    assert b == {
        "stream": "b",
        "target": "value",
        "horizon": 1,
        "best_baseline": None,
        "cases": 1,
        "scored": 0,
        "drift_at": [],
        "faults": [],
        **dict.fromkeys(("mae", "baseline_mae", "mean_mae", "relative_mae", "decided_at")),
        **dict.fromkeys(("verdict", "verdict_vs_mean", "verdict_vs_best"), "undecided"),
        "reinits": 0,
        "scaler_expansions": b["scaler_expansions"],
    }
    assert summary["rejected"] == {"unparsable": 1}


def test_every_message_is_counted_but_no_tick():
    assert Replay(["1", "%", build_tick(START), ("other", "on")]).pipeline.message_counts == {
        "s": 3
    }


def test_a_table_equals_its_rows_sent_as_json(tmp_path):
    rng, header = random.Random(0), ("time", "a", "b", "on", "note")
    rows = [
        (
            START + n - 5 * (n % 17 == 0),
            rng.random(),
            rng.choice([1.0, None, "x"]),
            n % 3 == 0,
            "n",
        )
        for n in range(1500)
    ]
    table = open_pipeline(Settings(predictions=str(tmp_path / "out.csv")))
    table.process_chunk("t", TableChunk(header, list(zip(*rows, strict=True))))
    table.finish_input()
    sent = Replay([dict(zip(header, row, strict=True)) for row in rows])
    assert read_rows(tmp_path / "out.csv") == sent.rows
    assert summarize_pipeline(table) == sent.summary


def test_a_drift_event_names_the_inputs_that_moved():
    rng, received = random.Random(0), []
    pipeline = open_pipeline(build_settings(target=["y"]))
    pipeline.add_output(CallbackOutput(on_events=received.extend))
    records = [
        {
            "y": rng.gauss(0, 1 if n < 2000 else 8),
            "calm": rng.random(),
            "load": rng.random() + 9 * (n >= 1990),
        }
        for n in range(2200)
    ]
    with capture_logs() as logs:
        pipeline.process_envelopes(build_envelopes(records))
    drift = next(event for event in received if event.kind == "drift")
    assert 2000 <= drift.case < 2100
    assert (drift.stream, drift.target, drift.detail) == ("t", "y", {"inputs": ["load"]})
    assert drift.time == START + 10 * drift.case
    assert received == list(pipeline.events)
    assert [entry["event"] for entry in logs] == [event.kind for event in received]
    assert summarize_pipeline(pipeline)["streams"][0]["drift_at"][0] == drift.case


def test_a_verdict_is_an_event():
    replay = Replay([str(n % 2 * 10) for n in range(600)])
    first = next(event for event in replay.pipeline.events if event.kind == "verdict")
    assert first.detail == {"verdict": "better"}
    assert first.case == replay.summary["streams"][0]["decided_at"]


def test_a_forecast_is_handed_over_before_its_case_and_is_what_gets_scored():
    values, forecasts = [str(n % 5) for n in range(60)], []
    pipeline = open_pipeline(build_settings(horizon=2))
    pipeline.add_output(CallbackOutput(forecasts.extend))
    pipeline.process_envelopes(build_envelopes(values[:58]))
    row = Replay(values, horizon=2).rows[59]
    figures = {name: float(row[name]) for name in ("prediction", "lower", "upper")}
    assert forecasts[-1] == {
        "stream": "t",
        "target": "value",
        "case": 59,
        "time": row["time"],
        "anomaly_score": 0.0,
        **figures,
    }


def test_text_stays_text_in_the_predictions_file():
    words = ["=1+1", "@cmd", "-2+3", 'a,"b"\nc', "-1.5"]
    replay = Replay(
        [("=HYPERLINK(0)", {"+f": w}) for w in words], target=["+f"], task="classification"
    )
    assert replay.get_column("actual") == ["'=1+1", "'@cmd", "'-2+3", 'a,"b"\nc', "-1.5"]
    assert (replay.rows[0]["stream"], replay.rows[0]["target"]) == ("'=HYPERLINK(0)", "'+f")


def test_a_predictions_file_that_cannot_be_opened_is_named(tmp_path):
    with pytest.raises(InputError, match="nowhere"):
        open_pipeline(Settings(predictions=str(tmp_path / "nowhere" / "out.csv")))


def test_a_failed_write_does_not_stop_the_learning(tmp_path):
    pipeline, output = (
        open_pipeline(Settings()),
        PredictionsFile(str(tmp_path / "out.csv"), False, None),
    )
    pipeline.add_output(output)
    output.close()
    with open(tmp_path / "out.csv", "rb", buffering=0) as output._file:
        pipeline.process_envelopes(build_envelopes(["1", "2"]))
    assert summarize_pipeline(pipeline)["streams"][0]["cases"] == 2
    with pytest.raises(StreamerError, match="not written"):
        pipeline.finish_input()


def test_the_log_is_bounded_and_never_shows_a_payload():
    with capture_logs() as logs:
        replay = Replay(
            [(f"t{n}", {"v": "hunter2"}) for n in range(3000)], target=["v"], task="regression"
        )
    assert len(logs) < 30
    assert (logs[0]["topic"], logs[0]["field"], logs[0]["reason"]) == ("t0", "v", "not_a_number")
    assert "hunter2" not in str(logs) + str(replay.summary)
    assert replay.rejected == {"not_a_number": 3000}


@pytest.mark.parametrize(
    ("messages", "options", "words"),
    [
        ([{"temperature": 1, "h": 2}], {"target": ["temprature"]}, "Did you mean 'temperature'"),
        ([b"\x81\xa1v\x01"], {}, "format"),
        ([build_message("1", flags=1)], {}, "retained"),
        (["1"], {"ignore": True}, "ignored"),
        ([{"n": 1, "p": 1}], {"target": ["y"], "prediction": "p", "id": "n"}, "wait for targets"),
    ],
)
def test_messages_without_a_case_are_explained(messages, options, words):
    (notice,) = Replay(messages, **options).summary["notices"]
    assert notice.startswith("No case yet from 1 message.")
    assert words in notice


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"prediction": "p"}, "--target"),
        ({"target": ["y"], "id": "n"}, "--prediction"),
        ({"target": ["y"], "key": "y"}, "both"),
        ({"format": "csv"}, "columns"),
        ({"every": "often"}, "span"),
        ({"timezone": "Berlin"}, "zone"),
    ],
)
def test_options_that_cannot_work_are_refused(options, words):
    with pytest.raises(msgspec.ValidationError, match=words):
        build_settings(**options)


def test_every_reason_is_documented():
    page = (Path(__file__).parents[3] / "docs/reference/limits.md").read_text(encoding="utf-8")
    assert [reason for reason in REMEDIES if f"| `{reason}` |" not in page] == []
