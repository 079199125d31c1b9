from streamer.config.settings import Settings
from streamer.pipeline.pipeline import Pipeline
from streamer.reporting.snapshot import take_snapshot
from streamer.reporting.views import find_page, render_overview, render_page
from tests.support.plant import TOPICS, send_records


def test_the_page_of_a_stream_without_a_model_has_the_faults_of_the_overview():
    pipeline = Pipeline(Settings(topics=TOPICS))
    records = [{"order": n, "eta": n % 7, "total": min(n, 100)} for n in range(200)]
    send_records(pipeline, "quotes", records)
    page = render_page(pipeline, *find_page(pipeline, "quotes", None, None), None)
    assert page["target"] is None
    assert page["faults"] == render_overview(take_snapshot(pipeline), None)["faults"]
    assert [f["at_range_limit"] for f in page["faults"] if f["kind"] == "stuck"] == [True]
