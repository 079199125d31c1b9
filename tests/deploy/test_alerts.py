import re
import subprocess

import yaml

from benchmarks.alert_rates import find_live_firings
from benchmarks.alerts_live import collect_fired_alerts
from benchmarks.fault_alerts_live import EXPECTED_ALERTS, collect_fault_alerts
from benchmarks.house import START, build_house_envelopes
from engine.limits import SATURATED_LAYER_FRACTION
from streamer.reporting.metrics import render_metrics
from streamer.reporting.snapshot import take_snapshot
from tests.support.comparisons import open_compared_pipeline
from tests.support.plant import HEALTHY, build_plant, send_paused_total, send_unlabeled_predictions
from tests.support.programs import DEPLOY, find_program, load_alert_rules

RULES = {rule["alert"]: rule for rule in load_alert_rules()}
CASES = DEPLOY / "prometheus/alerts.test.yml"


def test_promtool_passes_the_rules_tests():
    subprocess.run([find_program("promtool"), "test", "rules", CASES], check=True)


def test_each_alert_is_tested_firing_and_not_firing():
    tests = yaml.safe_load(CASES.read_text())["tests"]
    checks = [check for test in tests for check in test["alert_rule_test"]]
    assert {(check["alertname"], "exp_alerts" in check) for check in checks} == {
        (name, fires) for name in RULES for fires in (True, False)
    }


def test_each_alert_has_a_summary_and_a_runbook_entry_with_its_severity_and_hold_time():
    runbook = (DEPLOY.parent / "docs/reference/alerts.md").read_text()
    for name, rule in RULES.items():
        assert rule["annotations"]["summary"]
        assert rule["annotations"]["runbook"] == f"docs/reference/alerts.md#{name.lower()}"
        assert f"### {name}\n" in runbook
        assert f"(#{name.lower()}) | {rule['labels']['severity']} | {rule['for']} |" in runbook


def test_rules_read_only_metrics_that_have_samples():
    pipeline = build_plant()
    send_unlabeled_predictions(pipeline)
    send_paused_total(pipeline)
    text = b"".join(render_metrics(take_snapshot(pipeline, scrape_time=0), HEALTHY)).decode()
    with open_compared_pipeline() as compared:
        text += b"".join(render_metrics(take_snapshot(compared), HEALTHY)).decode()
    used = {name for rule in RULES.values() for name in re.findall(r"streamer_\w+", rule["expr"])}
    assert used <= set(re.findall(r"^\w+", text, re.MULTILINE))


def test_page_dashboard_and_rules_use_the_same_thresholds():
    assert f">= {SATURATED_LAYER_FRACTION}\n" in RULES["StreamerLayerSaturated"]["expr"]
    dashboard = (DEPLOY / "grafana/dashboards/streamer.json").read_text()
    assert f"saturation_ratio >= bool {SATURATED_LAYER_FRACTION}" in dashboard


def test_saturation_and_drift_fire_and_clear_in_a_real_prometheus(tmp_path):
    fired = [labels for labels, _, _ in collect_fired_alerts(tmp_path, speedup=120, pause=0)]
    streams = {(labels["alertname"], labels.get("stream")) for labels in fired}
    assert ("StreamerDrift", "plant/pump") in streams
    assert {stream for name, stream in streams if "Saturated" in name} == {"plant/press"}


def test_lost_readings_and_labels_each_fire_and_clear_one_alert_in_a_real_prometheus(tmp_path):
    fired = collect_fault_alerts(tmp_path)
    names = {name for name, _, _ in EXPECTED_ALERTS}
    assert {alert for alert in fired if alert[0] in names} == EXPECTED_ALERTS


def test_the_first_day_of_a_house_warns_only_of_its_one_dead_sensor():
    dead_topic, death_time = "esphome/room0/temperature", START + 7200
    envelopes = build_house_envelopes(day_count=1, seed=0)
    assert len({envelope.topic for envelope in envelopes}) > 90
    envelopes = [e for e in envelopes if e.topic != dead_topic or e.arrival < death_time]
    firings = find_live_firings(envelopes, START + 86_400)
    (warning,) = [firing for firing in firings if firing.severity != "info"]
    assert (warning.alert, warning.labels) == ("StreamerFeedSilent", {"stream": dead_topic})
    assert warning.start_time <= death_time + 900
