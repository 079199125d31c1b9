"""With many streams, rows and cases wait across steps. That must change no result."""

import random

from streamer.pipeline.pipeline import Pipeline
from streamer.pipeline.results import Output
from tests.support.feeds import START, build_message, build_settings


class ResultLog(Output):
    def __init__(self):
        self.batch_sizes, self.cases, self.events = [], [], []

    def write_results(self, results):
        self.batch_sizes.append(len(results.outcomes))
        names = (model.stream.name for model in results.target_models)
        figures = results.outcomes[["case", "actual", "prediction"]].tolist()
        self.cases += map(repr, zip(names, figures, results.anomaly_scores.tolist(), strict=True))
        self.events += results.events


def build_feed():
    rng = random.Random(0)
    return [
        build_message(
            {"y": rng.random() + 9 * (row == 150 + stream % 7), "x": rng.random()},
            f"s{stream}",
            START + row,
        )
        for row in range(170)
        for stream in rng.sample(range(40), 40)
    ]


def test_a_batch_of_several_steps_gives_the_results_of_single_messages():
    feed, logs = build_feed(), []
    pipelines = [Pipeline(build_settings()) for _ in range(2)]
    for pipeline in pipelines:
        logs.append(ResultLog())
        pipeline.add_output(logs[-1])
    for envelope in feed:
        pipelines[0].process_envelopes([envelope])
    step_count = sum(1 for _ in pipelines[1].process_in_steps(feed, 50))
    assert max(logs[1].batch_sizes) > 8 * 50
    assert step_count > len(feed) / 50
    assert sum(event.kind == "anomaly" for event in logs[0].events) >= 40
    assert (logs[1].cases, logs[1].events) == (logs[0].cases, logs[0].events)
