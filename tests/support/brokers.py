"""A real MQTT broker on a free loopback port: Mosquitto where it is installed, else amqtt.

TEST_BROKER=amqtt chooses amqtt even where Mosquitto is installed.
"""

import getpass
import json
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
import trustme

SEARCH_PATH = os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin", "/usr/local/sbin"])
MOSQUITTO = os.environ.get("TEST_BROKER") != "amqtt" and shutil.which("mosquitto", path=SEARCH_PATH)


def find_free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until_listening(process, port, log):
    """Return when `port` accepts connections. Else kill `process`, and raise with its `log`."""
    deadline = time.monotonic() + 180
    while process.poll() is None and time.monotonic() < deadline:
        try:
            socket.create_connection(("127.0.0.1", port), timeout=1).close()
            return
        except OSError:
            time.sleep(0.01)
    process.kill()
    process.wait()
    raise RuntimeError(f"The broker did not start:\n{log.read_text()}")


needs_mosquitto = pytest.mark.skipif(not MOSQUITTO, reason="needs Mosquitto")


def create_certificates(directory):
    """Write a CA and two certificates to `directory`, and return a client's source options."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path(directory / "ca.pem")
    for name in ("server", "client"):
        issued = authority.issue_cert("127.0.0.1")
        issued.cert_chain_pems[0].write_to_path(directory / f"{name}.pem")
        issued.private_key_pem.write_to_path(directory / f"{name}.key")
    files = {"ca_file": "ca.pem", "cert_file": "client.pem", "key_file": "client.key"}
    return {option: str(directory / name) for option, name in files.items()}


class Broker:
    """`login` is a (user, password) that clients must give. `allowed_filter` is the only filter
    that they may subscribe to. `tls` is a directory with ca.pem, server.pem and server.key, and
    makes the broker ask for a client certificate. `config` has more lines for Mosquitto."""

    host = "127.0.0.1"

    def __init__(
        self,
        directory,
        *,
        login=None,
        allowed_filter=None,
        tls=None,
        websockets=False,
        config=("max_queued_messages 0",),
    ):
        self.config = config
        self.directory = Path(directory)
        self.login, self.allowed_filter, self.tls, self.websockets = (
            login,
            allowed_filter,
            tls,
            websockets,
        )
        self.port = find_free_port()
        self.process = None

    @property
    def url(self):
        scheme = ("ws" if self.websockets else "mqtt") + ("s" if self.tls else "")
        return f"{scheme}://{self.host}:{self.port}"

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *error):
        self.stop()

    def start(self):
        log = self.directory / "broker.log"
        command = self._build_mosquitto_command() if MOSQUITTO else self._build_amqtt_command()
        with log.open("a") as output:
            self.process = subprocess.Popen(command, stdout=output, stderr=output)
        wait_until_listening(self.process, self.port, log)

    def stop(self):
        self.process.kill()
        self.process.wait()

    def _write_file(self, name, text):
        path = self.directory / name
        path.write_text(text)
        return path

    def _build_mosquitto_command(self):
        lines = [f"user {getpass.getuser()}", "set_tcp_nodelay true"]
        if self.websockets:  # Mosquitto will not start with a WebSocket listener alone.
            lines += [f"listener {find_free_port()} {self.host}"]
        lines += [f"listener {self.port} {self.host}"]
        lines += self.config
        if self.websockets:
            lines += ["protocol websockets", "socket_domain ipv4"]
        if self.tls:
            lines += [f"cafile {self.tls}/ca.pem", "require_certificate true"]
            lines += [f"certfile {self.tls}/server.pem", f"keyfile {self.tls}/server.key"]
        if self.login:
            passwords = self._write_file("passwords", ":".join(self.login) + "\n")
            subprocess.run(["mosquitto_passwd", "-U", passwords], check=True)
            lines += [f"password_file {passwords}"]
        else:
            lines += ["allow_anonymous true"]
        if self.allowed_filter:  # An ACL file would accept the subscription, and then send nothing.
            lines += self._build_subscription_rule()
        return [MOSQUITTO, "-c", self._write_file("mosquitto.conf", "\n".join(lines) + "\n")]

    def _build_subscription_rule(self):
        rule = {"acltype": "subscribeLiteral", "topic": self.allowed_filter, "allow": True}
        allowed = ("publishClientSend", "publishClientReceive", "unsubscribe")
        rules = {
            "defaultACLAccess": dict.fromkeys(allowed, True) | {"subscribe": False},
            "clients": [],
            "roles": [{"rolename": "reader", "acls": [rule]}],
            "groups": [{"groupname": "anyone", "roles": [{"rolename": "reader"}]}],
            "anonymousGroup": "anyone",
        }
        prefix = Path(MOSQUITTO).resolve().parents[1]
        patterns = [f"lib*/{directory}mosquitto_dynamic_security.so" for directory in ("", "*/")]
        plugin = next(path for pattern in patterns for path in prefix.glob(pattern))
        config = self._write_file("rules.json", json.dumps(rules))
        return [f"plugin {plugin}", f"plugin_opt_config_file {config}"]

    def _build_amqtt_command(self):
        listener = {"type": "ws" if self.websockets else "tcp", "bind": f"{self.host}:{self.port}"}
        if self.tls:
            listener |= {"ssl": True, "cafile": f"{self.tls}/ca.pem"}
            listener |= {"certfile": f"{self.tls}/server.pem", "keyfile": f"{self.tls}/server.key"}
        plugins = {"authentication.AnonymousAuthPlugin": {"allow_anonymous": True}}
        if self.login:
            from argon2 import PasswordHasher

            user, password = self.login
            passwords = self._write_file("passwords", f"{user}:{PasswordHasher().hash(password)}\n")
            plugins = {"authentication.FileAuthPlugin": {"password_file": str(passwords)}}
        if self.allowed_filter:
            rule = {"acl": {"anonymous": [self.allowed_filter]}}
            plugins["topic_checking.TopicAccessControlListPlugin"] = rule
        config = {
            "listeners": {"default": listener},
            "plugins": {f"amqtt.plugins.{name}": options for name, options in plugins.items()},
        }
        return [sys.executable, Path(__file__).with_name("amqtt_broker.py"), json.dumps(config)]


@pytest.fixture
def broker(tmp_path_factory):
    """A broker of the test's own, with `url`, `host`, `port`, `stop()` and `start()`."""
    with Broker(tmp_path_factory.mktemp("broker")) as running_broker:
        yield running_broker
