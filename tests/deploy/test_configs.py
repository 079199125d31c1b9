import getpass
import subprocess

import pytest
from paho.mqtt import publish

from tests.support.brokers import find_free_port
from tests.support.programs import DEPLOY, find_program, run_process, wait_until


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("promtool", ["check", "config", "prometheus/prometheus.yml"]),
        ("amtool", ["check-config", "prometheus/alertmanager.yml"]),
    ],
)
def test_config_passes_validation(tool, arguments):
    subprocess.run([find_program(tool), *arguments], cwd=DEPLOY, check=True)


def test_broker_persists_backlog_across_restart(tmp_path):
    port, config = find_free_port(), tmp_path / "mosquitto.conf"
    shipped = (DEPLOY / "mosquitto/mosquitto.conf").read_text()
    local = shipped.replace("listener 1883", f"listener {port} 127.0.0.1")
    config.write_text(
        local.replace("/mosquitto/data", str(tmp_path)) + f"user {getpass.getuser()}\n"
    )
    broker = [find_program("mosquitto", "/usr/sbin/mosquitto"), "-c", config]
    reader = [
        find_program("mosquitto_sub"),
        *f"-h 127.0.0.1 -p {port} -c -i reader -q 1 -t a".split(),
    ]
    numbers = [str(number) for number in range(3000)]

    with run_process(broker):
        wait_until(lambda: subprocess.run([*reader, "-E"]).returncode == 0)
        publish.multiple([("a", number, 1, False) for number in numbers], "127.0.0.1", port)
    with run_process(broker):
        read = [*reader, "-C", "3000", "-W", "60"]
        received = wait_until(lambda: subprocess.run(read, capture_output=True, text=True).stdout)
    assert received.split() == numbers
