"""Challengers in the daemon and the commands, and where their code may come from."""

import json
import subprocess
import sys
from contextlib import contextmanager

import pytest
import zmq

import streamer
from streamer.reporting.metrics import render_metrics
from streamer.reporting.snapshot import take_snapshot
from tests.streamer.reporting.test_metrics import get_sample_values
from tests.support import challengers
from tests.support.comparisons import generate_orders, open_compared_pipeline
from tests.support.daemons import ForkedDaemon
from tests.support.plant import HEALTHY, MARKUP
from tests.support.programs import find_program
from tests.support.transports import bind_zmq_socket, wait_until_async

STATEFUL, STATELESS = (challengers.PREFIX + name for name in ("Stateful", "Stateless"))


def run_command(*arguments, **options):
    command = [sys.executable, "-m", "streamer", *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout


@contextmanager
def open_feed():
    """Yield a source's URL, and a function that sends a daemon the values in a range."""
    with bind_zmq_socket(zmq.PUSH) as (sender, port):

        def send_values(daemon, values):
            daemon.ready()
            for value in values:
                sender.send(b'{"y": %d}' % value)
            daemon.wait_for_messages(values.stop)
            return {
                model["name"]: model for model in daemon.summary()["streams"][0].get("models", ())
            }

        yield f"zmq+pull://127.0.0.1:{port}", send_values


def test_a_state_survives_a_stop_and_a_kill(tmp_path):
    with open_feed() as (url, send_values):
        options = "--challenger", STATEFUL, "--challenger", STATELESS
        with ForkedDaemon(tmp_path, url, *options) as daemon:
            send_values(daemon, range(40))
            assert daemon.stop() == 0
            send_values(daemon.start(), range(40, 80))
            daemon.kill()
            models = send_values(daemon.start(), range(80, 100))
    # The mean of 0 to n - 1 is (n + 1) / 2 below n.
    assert models[STATEFUL]["mae"] == pytest.approx(sum(range(2, 101)) / 2 / 99)
    assert (models[STATEFUL]["afresh_at"], models[STATELESS]["afresh_at"]) == (None, 40)


def test_no_state_or_export_can_name_code_to_load(tmp_path):
    marker, module = tmp_path / "imported", tmp_path / "mine.py"
    module.write_text(
        f"open({str(marker)!r}, 'w').close()\nfrom tests.support.challengers import Stateful\n"
    )
    with open_feed() as (url, send_values):
        with ForkedDaemon(tmp_path, url, "--challenger", f"{module}:Stateful") as daemon:
            send_values(daemon, range(30))
        marker.unlink()  # The killed daemon has left a journal, and the settings that go with it.
        export = tmp_path / "export"
        run_command("state", "export", "--out", export, "--state", daemon.state)
        run_command("state", "import", export, "--state", tmp_path / "copy")
        (tmp_path / "a.csv").write_text("y\n1\n2\n")
        run_command("replay", tmp_path / "a.csv", "--state", tmp_path / "copy")
        with ForkedDaemon(tmp_path, url) as daemon:
            assert send_values(daemon, range(30, 40)) == {}
            assert daemon.summary()["streams"][0]["cases"] == 40
    assert not marker.exists()


def test_replay_prints_the_leaderboard_and_the_slices_and_saves_the_state(tmp_path):
    path = tmp_path / "orders.jsonl"
    path.write_text("\n".join(map(json.dumps, generate_orders(2000, broken_from=0))))
    options = ["--target", "minutes", "--prediction", "eta", "--prediction", "good"]
    options += ["--challenger", STATEFUL, "--slice", "region", "--state", tmp_path / "state"]
    lines = [line.split() for line in run_command("replay", path, *options).splitlines()]
    rows = {cells[0]: cells[1:] for cells in lines if cells}
    names = "good", "(champion)", STATEFUL, "region=north"
    assert tuple(name for name in rows if name in names) == names
    assert (rows["good"][0], rows["region=north"][-1]) == ("better", "slice_error")
    (entry,) = json.loads(run_command("replay", path, "--json", *options))["streams"]
    assert (entry["models"][1]["scored"], entry["models"][1]["afresh_at"]) == (3999, None)


def test_the_metrics_name_the_winner_the_failure_the_layer_and_the_slice():
    with open_compared_pipeline() as pipeline:
        text = b"".join(render_metrics(take_snapshot(pipeline), HEALTHY)).decode()
    subprocess.run([find_program("promtool"), "check", "metrics"], input=text.encode(), check=True)
    layered, broken = (challengers.PREFIX + name for name in ("Layered", "build_nothing"))
    verdicts = get_sample_values(text, "challenger_verdict", "model", against="champion")
    assert verdicts == {"good": 1, MARKUP: -1, layered: -1, broken: 0}
    failures = get_sample_values(text, "challenger_failures_total", "model", reason="exception")
    assert failures == {layered: 0, broken: 5000}
    saturation = get_sample_values(text, "layer_saturation_ratio", "layer", model=layered)
    assert saturation == {"1": 1, "2": 0}
    assert get_sample_values(text, "slice_fault", "value", slice="region") == {MARKUP: 1}
    errors = get_sample_values(text, "slice_absolute_error_total", "value", predictor="model")
    total = get_sample_values(text, "absolute_error_total", "predictor")["model"]
    assert sum(errors.values()) == pytest.approx(total)


async def test_attach_takes_a_factory(tmp_path):
    with bind_zmq_socket(zmq.PUSH) as (sender, port):
        url, options = f"zmq+pull://127.0.0.1:{port}", {"state": tmp_path, "listen": "127.0.0.1:0"}
        async with streamer.attach(url, challenger=challengers.LastValue, **options) as daemon:
            await daemon.ready()
            for value in range(10):
                sender.send(b'{"y": %d}' % (value * value))
            await wait_until_async(
                lambda: [e["cases"] for e in daemon.summary()["streams"]] == [10]
            )
            assert daemon.summary()["streams"][0]["models"][0]["mae"] == 9
    with pytest.raises(streamer.InputError, match="top level of a module"):
        streamer.attach(url, challenger=[lambda: None])
