import asyncio
import json
import random
import re

import yaml

from streamer.config.settings import Settings
from streamer.config.stream import StreamOptions
from streamer.pipeline.pipeline import Pipeline
from streamer.web.server import serve_http
from tests.support.comparisons import generate_orders
from tests.support.plant import (
    HEALTHY,
    START,
    TOPICS,
    run_plant,
    send_records,
    send_unlabeled_predictions,
)
from tests.support.programs import DEPLOY, run_prometheus, wait_until

GRAFANA = DEPLOY / "grafana"
DASHBOARD = json.loads((GRAFANA / "dashboards/streamer.json").read_text())
RANGES = dict.fromkeys(("window", "__range", "__rate_interval"), "5m")
SELECTIONS = (
    {"stream": "pump", "target": "vibration", "horizon": ""},
    {"stream": "fan", "target": "speed", "horizon": "3"},
)
COMPARED_SELECTION = {"stream": "orders", "target": "minutes", "horizon": ""}
FAN = ("fan", StreamOptions(horizon=(1, 2, 3)))
ORDERS = (
    "orders",
    StreamOptions(
        target=("minutes",), prediction="eta", other_predictions=("good",), slice=("region",)
    ),
)


def list_dashboard_queries():
    for panel in DASHBOARD["panels"]:
        yield from (target["expr"] for target in panel.get("targets", []))
    yield from (annotation["expr"] for annotation in DASHBOARD["annotations"]["list"])
    for variable in DASHBOARD["templating"]["list"]:
        if variable["type"] == "query":
            series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
            yield f'{series} and {{{label}!=""}}'


def list_documented_queries():
    section = (DEPLOY.parent / "docs/reference/metrics.md").read_text().partition("## Queries")[2]
    return re.findall(r"(?:^    .*\n)+", section, re.MULTILINE)


def run_machines(pipeline, cases):
    """The fan drifts at case 1,300, as the pump does."""
    run_plant(pipeline, cases)
    noise = random.Random(0).gauss
    records = [{"speed": noise(0, 8 if case >= 1300 else 1)} for case in cases]
    send_records(pipeline, "fan", records, START + cases.start)
    orders = generate_orders(len(cases), seed=cases.start, broken_from=0)
    send_records(pipeline, "orders", orders, START + cases.start)


def expand_query(text, selection):
    return re.sub(r"\$(\w+)", lambda match: (RANGES | selection)[match[1]], text)


async def test_every_query_finds_data_in_a_real_prometheus(tmp_path):
    pipeline = Pipeline(Settings(topics=(*TOPICS, FAN, ORDERS)))
    run_machines(pipeline, range(1000))
    send_unlabeled_predictions(pipeline)
    loop = asyncio.get_running_loop()
    texts = [
        expand_query(text, selection)
        for text in list_dashboard_queries()
        for selection in (
            [COMPARED_SELECTION] if re.search("streamer_(challenger|slice)_", text) else SELECTIONS
        )
    ]

    def run_queries(address):
        with run_prometheus(tmp_path, address) as query:
            wait_until(lambda: query("streamer_cases_total"))
            loop.call_soon_threadsafe(lambda: run_machines(pipeline, range(1000, 1500)))
            wait_until(lambda: query("streamer_cases_total == 1500"))
            return {text: query(text) for text in texts + list_documented_queries()}

    async with serve_http(pipeline, lambda: HEALTHY, "127.0.0.1:0") as url:
        results = await asyncio.to_thread(run_queries, url.removeprefix("http://"))
    assert len(results) > 25
    assert list_documented_queries()
    (empty_query,) = [text for text, result in results.items() if not result]
    assert empty_query.endswith('target="vibration"} and {horizon!=""}')
    assert results["sum(streamer_models)"][0]["value"][1] == "7"
    for text, result in results.items():
        if 'stream="fan"' in text and "by (horizon)" not in text and "horizon!=" not in text:
            horizons = {series["metric"].get("horizon") for series in result}
            assert len(horizons) == 1 or text.endswith('{target!=""}'), text


def test_panels_have_unique_ids_and_do_not_overlap():
    panels = DASHBOARD["panels"]
    cells = [
        (x, y)
        for grid in (panel["gridPos"] for panel in panels)
        for x in range(grid["x"], grid["x"] + grid["w"])
        for y in range(grid["y"], grid["y"] + grid["h"])
    ]
    assert len(set(cells)) == len(cells)
    assert len({panel["id"] for panel in panels}) == len(panels)


def test_grafana_provisioning_path_is_mounted_by_compose():
    services = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]
    (provider,) = yaml.safe_load((GRAFANA / "provisioning/dashboards/streamer.yml").read_text())[
        "providers"
    ]
    assert (
        f"./grafana/dashboards:{provider['options']['path']}:ro" in services["grafana"]["volumes"]
    )
