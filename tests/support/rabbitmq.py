"""A real RabbitMQ with its MQTT plugin, on loopback ports, if `rabbitmq-server` is installed.

TEST_RABBITMQ_PREFIX names a conda environment that has it, and makes it required.
"""

import os
import shutil
import socket
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support.brokers import find_free_port, wait_until_listening

PREFIX = os.environ.get("TEST_RABBITMQ_PREFIX")


def find_server():
    """Return the path of RabbitMQ's own start script, or None. A package's wrapper of that script
    changes the user or the directory."""
    if PREFIX:
        return Path(PREFIX, "lib/rabbitmq/sbin/rabbitmq-server").absolute()
    if wrapper := shutil.which("rabbitmq-server"):
        return next(Path(wrapper).parents[1].glob("lib/rabbitmq/*bin/rabbitmq-server"), None)
    return None


class RabbitMq:
    """It has RabbitMQ's defaults, and keeps all its files in `directory`."""

    host = "127.0.0.1"

    def __init__(self, directory):
        self.directory, self.port = Path(directory), find_free_port()
        self.url = f"mqtt://{self.host}:{self.port}"

    def __enter__(self):
        server, epmd_port = find_server(), find_free_port()
        environment = self._build_environment(server, epmd_port)
        with ExitStack() as stack:
            # Erlang would start an epmd that outlives it, unless one is running.
            for command, port in (("epmd", epmd_port), (server, self.port)):
                log = self.directory / f"{Path(command).name}.log"
                with log.open("w") as output:
                    process = subprocess.Popen(
                        [command], stdout=output, stderr=output, env=environment, cwd=self.directory
                    )
                stack.enter_context(process)
                stack.callback(process.kill)
                wait_until_listening(process, port, log)
            self._processes = stack.pop_all()
        return self

    def __exit__(self, *error):
        self._processes.close()

    def _build_environment(self, server, epmd_port):
        config, plugins = self.directory / "rabbitmq.conf", self.directory / "enabled_plugins"
        config.write_text(f"listeners.tcp = none\nmqtt.listeners.tcp.1 = {self.host}:{self.port}\n")
        plugins.write_text("[rabbitmq_mqtt].\n")
        loopback = ",".join(map(str, socket.inet_aton(self.host)))
        return {
            "PATH": os.pathsep.join([str(server.parents[3] / "bin"), os.environ["PATH"]]),
            "HOME": str(self.directory),
            "LANG": "C.UTF-8",
            "ERL_EPMD_ADDRESS": self.host,
            "ERL_EPMD_PORT": str(epmd_port),
            "ERL_AFLAGS": f"-kernel inet_dist_use_interface {{{loopback}}}",
            "RUNNING_UNDER_SYSTEMD": "true",  # The script then execs Erlang, under its process id.
            "RABBITMQ_NODENAME": "test@localhost",
            "RABBITMQ_DIST_PORT": str(find_free_port()),
            "RABBITMQ_CONF_ENV_FILE": str(self.directory / "rabbitmq-env.conf"),
            "RABBITMQ_CONFIG_FILE": str(config),
            "RABBITMQ_ADVANCED_CONFIG_FILE": str(self.directory / "advanced.config"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(plugins),
            "RABBITMQ_MNESIA_BASE": str(self.directory / "data"),
            "RABBITMQ_LOG_BASE": str(self.directory),
            "RABBITMQ_LOGS": "-",
        }


@pytest.fixture(scope="session")
def rabbitmq(tmp_path_factory):
    """One broker for the session, so each test needs client ids of its own."""
    if not find_server():
        pytest.skip("rabbitmq-server is not installed")
    with RabbitMq(tmp_path_factory.mktemp("rabbitmq")) as running_broker:
        yield running_broker
