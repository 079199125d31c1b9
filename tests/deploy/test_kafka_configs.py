"""The Kubernetes manifests and the compose profile give the commands what they accept."""

import pytest
import yaml

from streamer.cli import bridge, run
from streamer.config.loading import load_settings
from streamer.outputs.destination import parse_destination
from tests.support.programs import DEPLOY


def list_kubernetes_arguments():
    for name in ("streamer", "bridge"):
        *_, deployment = yaml.safe_load_all((DEPLOY / f"kubernetes/{name}.yaml").read_text())
        (container,) = deployment["spec"]["template"]["spec"]["containers"]
        yield [a.replace("/etc/streamer", str(DEPLOY / "kubernetes")) for a in container["args"]]


def list_compose_arguments():
    services = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]
    return [services[name]["command"] for name in ("worker", "bridge")]


@pytest.mark.parametrize("list_arguments", [list_kubernetes_arguments, list_compose_arguments])
def test_the_workers_read_the_topic_that_the_bridge_writes(list_arguments):
    worker_arguments, bridge_arguments = list_arguments()
    flags = run.command.make_context("run", worker_arguments[1:]).params
    (source,) = load_settings(flags.pop("config"), flags, {}).sources
    url = bridge.command.make_context("bridge", bridge_arguments[1:]).params["destination"]
    destination = parse_destination(url, ())
    assert (source.label, source.topic) == (str(destination.address), (destination.topic,))
