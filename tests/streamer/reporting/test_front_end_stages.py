import numpy as np

from engine.network.mlp import get_weight_matrices
from streamer.config.settings import Settings
from streamer.config.stream import StreamOptions
from streamer.pipeline.pipeline import Pipeline
from streamer.reporting.views import build_stream_view
from tests.streamer.reporting.test_metrics import get_sample_values, scrape_metrics
from tests.support.plant import START, send_records


def test_each_stage_has_layer_metrics_a_node_map_and_a_saturation_event():
    pipeline = Pipeline(Settings(topics=(("with", StreamOptions(front_end="hybrid")),)))
    records = [{"y": y} for y in np.random.default_rng(0).normal(size=300).tolist()]
    for topic in ("with", "without"):
        send_records(pipeline, topic, records)
    text = scrape_metrics(pipeline)
    ratios = get_sample_values(text, "layer_update_ratio", "layer", stream="with")
    assert ratios.keys() == {"conv", "lstm", "1", "output"}
    assert min(ratios.values()) > 0
    for name in ("layer_saturation_ratio", "layer_dead_nodes"):
        assert get_sample_values(text, name, "layer", stream="with").keys() == {"conv", "lstm", "1"}
        assert get_sample_values(text, name, "layer", stream="without").keys() == {"1"}

    target_model = next(m for m in pipeline.get_target_models() if m.stream.name == "with")
    arrays = target_model.model.arrays
    conv = arrays["front_end"][0]["plan"]["stages"][0]
    get_weight_matrices(arrays["parameters"], conv)[..., 0] = -1000
    send_records(pipeline, "with", records, START + 300)
    view = build_stream_view(pipeline, target_model, None)
    assert [(s["name"], len(s["units"])) for s in view["front_end"]] == [("conv", 8), ("lstm", 16)]
    assert view["front_end"][0]["saturation"] == 1
    (event,) = (event for event in pipeline.events if event.kind == "saturation")
    assert event.detail["layer"] == "conv"
