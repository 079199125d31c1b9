import json
import os
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest
from click.testing import CliRunner
from prometheus_client.parser import text_string_to_metric_families

from streamer.cli.main import main
from streamer.config.loading import load_settings
from tests.support.brokers import Broker
from tests.support.daemons import DaemonThread, ForkedDaemon
from tests.support.feeds import read_rows
from tests.support.programs import wait_until
from tests.support.transports import build_number_messages, send_messages

SECRET = "hunter2secret"
PAGES = ("/", "/metrics", "/readyz", "/api/streams", "/api/overview", "/api/events")


def collect_visible_text(daemon):
    files = (file.read_bytes().decode("latin-1") for file in daemon.state.iterdir())
    return "".join([*map(daemon.fetch_page, PAGES), daemon.log_text, *files])


@pytest.mark.parametrize("method", ["url", "file", "environment"])
def test_a_password_works_and_is_never_exposed(tmp_path, method):
    (tmp_path / "password").write_text(f"{SECRET}\n")
    with Broker(tmp_path, login=("ada", SECRET)) as broker:
        arguments = {
            "url": [broker.url.replace("//", f"//ada:{SECRET}@")],
            "file": [broker.url, "--username", "ada", "--password-file", tmp_path / "password"],
            "environment": [broker.url, "--username", "ada"],
        }[method]
        env = {"STREAMER_PASSWORD": SECRET} if method == "environment" else {}
        with DaemonThread(tmp_path, *arguments, "--publish", "out", env=env) as daemon:
            daemon.ready()
            send_messages(broker, build_number_messages(0, 3), username="ada", password=SECRET)
            wait_until(lambda: daemon.get_metric("streamer_published_total") >= 3)
            assert SECRET not in collect_visible_text(daemon)


def test_a_rejected_password_is_never_exposed_even_in_a_debug_log(tmp_path):
    with Broker(tmp_path, login=("ada", "other")) as broker:
        url = broker.url.replace("//", f"//ada:{SECRET}@")
        env = os.environ | {"STREAMER_LOG_LEVEL": "debug"}
        with ForkedDaemon(tmp_path, url, "--publish", f"{url}/out", env=env) as daemon:
            daemon.wait_until_not_ready("refused the credentials")
            wait_until(lambda: "cannot publish" in daemon.log_text)
            assert SECRET not in collect_visible_text(daemon)


@pytest.mark.parametrize(
    "url",
    [
        f"http://ada:{SECRET}@127.0.0.1:1",
        f"mqtt://ada:{SECRET}@127.0.0.1:port",
        f"mqtt://ada:{SECRET}@[::1",
        f"mqtt://ada:1/{SECRET}@127.0.0.1:1",
        f"mqtt://ada:1?{SECRET}@127.0.0.1:1",
        f"mqtt://ada:1#{SECRET}@127.0.0.1:1",
        f"mqtt://:{SECRET}@127.0.0.1:1",
    ],
)
@pytest.mark.parametrize("leading_arguments", [[], ["mqtt://127.0.0.1:2", "--publish"]])
def test_the_error_for_a_malformed_url_does_not_quote_it(tmp_path, url, leading_arguments):
    result = CliRunner().invoke(main, ["run", "--state", str(tmp_path), *leading_arguments, url])
    assert result.exit_code == 2
    assert "Error" in result.output and SECRET not in result.output


def test_http_is_on_loopback_and_read_only(tmp_path, broker):
    assert load_settings(None, {}, {}).listen == "127.0.0.1:9742"
    with DaemonThread(tmp_path, broker.url) as daemon:
        for page in PAGES:
            for method in ("POST", "PUT", "DELETE"):
                with pytest.raises(HTTPError, match="405"):
                    urlopen(Request(f"http://{daemon.listen}{page}", method=method))


def test_text_from_a_feed_stays_text(tmp_path, broker):
    topic, field = '=cmd|"a"\\,<b>', '@x"} 1\nforged_metric{a="\x1b[2J'
    with ForkedDaemon(tmp_path, broker.url, "--predictions", tmp_path / "out.csv") as daemon:
        daemon.ready()
        send_messages(broker, [(topic, json.dumps({field: value})) for value in (1, 2, "word")])
        daemon.wait_for_messages(3)
        families = {
            f.name: f for f in text_string_to_metric_families(daemon.fetch_page("/metrics"))
        }
    assert "forged_metric" not in families
    assert [s.labels for s in families["streamer_cases"].samples] == [
        {"stream": topic, "target": field}
    ]
    logged = [json.loads(line) for line in daemon.log_text.splitlines()]
    assert [(e["topic"], e["field"]) for e in logged if e["event"] == "rejected"] == [
        (topic, field)
    ]
    rows = read_rows(tmp_path / "out.csv")
    assert [(row["stream"], row["target"]) for row in rows] == [(f"'{topic}", f"'{field}")] * 2
