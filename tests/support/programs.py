"""Outside programs that tests drive, and a real Prometheus on a free loopback port."""

import json
import os
import shutil
import subprocess
import time
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import urlopen

import pytest
import yaml

from tests.support.brokers import find_free_port

DEPLOY = Path(__file__).parents[2] / "deploy"


def find_program(*names):
    """The path of the first that is installed. Without one a test is skipped, except in CI."""
    path = next(filter(None, map(shutil.which, names)), None)
    if path is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {names[0]}")
    return path


def import_extra(name):
    """The module `name`, of an optional package. Without it a test is skipped, unless required."""
    return (
        import_module(name) if os.environ.get("TEST_REQUIRE_EXTRAS") else pytest.importorskip(name)
    )


def find_chromium():
    return find_program("chromium", "chromium-browser", "google-chrome")


def load_alert_rules(group_name=None):
    groups = yaml.safe_load((DEPLOY / "prometheus/alerts.yml").read_text())["groups"]
    selected = [group for group in groups if group_name in (None, group["name"])]
    return [rule for group in selected for rule in group["rules"]]


def fetch_text(url):
    with urlopen(url, timeout=30) as response:
        return response.read().decode()


def wait_until(condition, seconds=180):
    """The first true result of `condition`. A server that is not up yet counts as false."""
    deadline = time.monotonic() + seconds
    failure = None
    while time.monotonic() < deadline:
        try:
            if result := condition():
                return result
        except OSError as error:
            failure = error
        time.sleep(0.05)
    raise TimeoutError(f"{condition} stayed false for {seconds} s") from failure


@contextmanager
def run_process(command, **options):
    with subprocess.Popen([str(part) for part in command], **options) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def run_prometheus(directory, target=None, rules=(), interval="200ms", flags=()):
    """Scrapes `target`, keeps its data in `directory`/data, and gives a function that queries
    it."""
    scrape = {"job_name": "streamer", "static_configs": [{"targets": [target] if target else []}]}
    config = {
        "global": {"scrape_interval": interval, "evaluation_interval": interval},
        "rule_files": ["rules.yml"],
        "scrape_configs": [scrape],
    }
    (directory / "prometheus.yml").write_text(yaml.safe_dump(config))
    (directory / "rules.yml").write_text(
        yaml.safe_dump({"groups": [{"name": "a", "rules": rules}]})
    )
    address = f"127.0.0.1:{find_free_port()}"

    def run_query(expression, **range_parameters):
        """With `start`, `end` and `step` it is a range query."""
        arguments = urlencode({"query": expression, **range_parameters})
        response = fetch_text(
            f"http://{address}/api/v1/query{'_range' if range_parameters else ''}?{arguments}"
        )
        return json.loads(response)["data"]["result"]

    command = [
        find_program("prometheus"),
        f"--config.file={directory / 'prometheus.yml'}",
        f"--storage.tsdb.path={directory / 'data'}",
        "--storage.tsdb.retention.time=100y",
        f"--web.listen-address={address}",
        "--log.level=error",
        *flags,
    ]
    with run_process(command):
        wait_until(lambda: fetch_text(f"http://{address}/-/ready"))
        yield run_query
