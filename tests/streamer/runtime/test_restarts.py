import json
import shutil
import signal

import pytest
import zmq

from streamer.core.errors import InputError, StreamerError
from streamer.runtime.saved_state import back_up_store
from streamer.runtime.state_format import open_state_directory
from tests.support.brokers import Broker
from tests.support.daemons import DaemonThread, ForkedDaemon
from tests.support.feeds import START, Replay, read_rows
from tests.support.programs import wait_until
from tests.support.transports import bind_zmq_socket, build_number_messages, send_messages


def build_readings(start, stop):
    return [
        (topic, json.dumps({"time": START + 60 * n, "heat": n * n % 17, "load": n % 5}))
        for n in range(start, stop)
        for topic in ("kiln", "oven")
    ]


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_it_cleanly_with_everything_saved(tmp_path, broker, signal_number):
    with ForkedDaemon(tmp_path, broker.url) as daemon:
        daemon.ready()
        send_messages(broker, build_readings(0, 30))
        daemon.wait_for_messages(60)
        assert daemon.stop(signal_number) == 0
    events = [json.loads(line)["event"] for line in daemon.log_text.splitlines()]
    assert (*events[:2], events[-1]) == ("using a persistent session", "serving", "stopped")
    with open_state_directory(daemon.state) as store:
        assert store.journal.size == 0
    send_messages(broker, build_readings(30, 60))
    with DaemonThread(tmp_path, broker.url) as daemon:
        daemon.wait_for_messages(120)
        assert daemon.summary()["streams"] == Replay(build_readings(0, 60)).summary["streams"]


def test_a_backlog_without_own_times_is_of_unknown_time(tmp_path, broker):
    daemon = DaemonThread(tmp_path, broker.url, "--predictions", tmp_path / "out.csv")
    with daemon:
        daemon.ready()
        send_messages(broker, build_number_messages(0, 3))
        daemon.wait_for_messages(3)
    send_messages(broker, build_number_messages(3, 50))
    with daemon:
        daemon.ready().wait_for_messages(50)
        wait_until(lambda: "caught up" in daemon.log_text)
        send_messages(broker, build_number_messages(50, 52))
        daemon.wait_for_messages(52)
    timed = [bool(row["time"]) for row in read_rows(tmp_path / "out.csv")]
    assert timed == [True] * 3 + [False] * 47 + [True] * 2


def test_a_crash_in_the_first_run_repeats_no_prediction(tmp_path, broker):
    with ForkedDaemon(tmp_path, broker.url, "--predictions", tmp_path / "out.csv") as daemon:
        daemon.ready()
        send_messages(broker, build_number_messages(0, 5))
        daemon.wait_for_messages(5)
    with daemon:
        daemon.ready()
    assert [row["case"] for row in read_rows(tmp_path / "out.csv")] == list("01234")


def test_a_filter_that_left_the_config_brings_nothing_more(tmp_path, broker):
    with DaemonThread(tmp_path, broker.url, "--topic", "old", "--topic", "new") as daemon:
        daemon.ready()
    with DaemonThread(tmp_path, broker.url, "--topic", "new") as daemon:
        daemon.ready()
        send_messages(broker, build_number_messages(0, 2, "new"))
        daemon.wait_for_messages(2)
    send_messages(broker, build_number_messages(0, 5, "old") + build_number_messages(2, 3, "new"))
    with DaemonThread(tmp_path, broker.url, "--topic", "old", "--topic", "new") as daemon:
        daemon.ready().wait_for_messages(3)
        assert daemon.get_case_counts() == {"new": 3}


@pytest.mark.parametrize("crashed", [False, True])
def test_a_change_of_config_ends_only_the_models_that_it_affects(tmp_path, broker, crashed):
    with DaemonThread(tmp_path, broker.url, "--target", "heat") as daemon:
        daemon.ready()
        send_messages(broker, build_readings(0, 30))
        daemon.wait_for_messages(60)
        back_up_store(daemon.state, tmp_path / "unsaved")
    if crashed:
        shutil.rmtree(daemon.state)
        (tmp_path / "unsaved").rename(daemon.state)
    config = tmp_path / "new.toml"
    config.write_text('target = ["heat"]\n[topics.oven]\nhorizon = 3\n')
    with DaemonThread(tmp_path, broker.url, "--config", config) as daemon:
        daemon.ready()
        send_messages(broker, build_readings(30, 40))
        daemon.wait_for_messages(80)
        summary = daemon.summary()
        assert (
            summary["streams"][0]
            == Replay(build_readings(0, 40), target=["heat"]).summary["streams"][0]
        )
        assert daemon.get_case_counts() == {"kiln": 40, "oven": 10}
        notice = "The saved state of oven was kept aside: a change of horizon ends its heat."
        assert notice in summary["notices"] and notice in daemon.log_text
    with open_state_directory(daemon.state) as store:
        assert [item.key for item in store.quarantine.list_entries()] == ["stream/oven"]


def test_several_sources_feed_streams_of_their_own(tmp_path):
    with Broker(tmp_path) as broker, bind_zmq_socket(zmq.PUSH) as (sender, port):
        (tmp_path / "two.toml").write_text(
            f'[[sources]]\nname = "north"\nurl = "{broker.url}"\n'
            f'[[sources]]\nname = "south"\nurl = "zmq+pull://127.0.0.1:{port}"\n'
        )
        with DaemonThread(tmp_path, "--config", tmp_path / "two.toml") as daemon:
            daemon.ready()
            send_messages(broker, build_number_messages(0, 4))
            for _ in range(3):
                sender.send_multipart([b"n", b"1"])
            daemon.wait_for_messages(7)
            assert daemon.get_case_counts() == {"north/n": 4, "south/n": 3}
            assert daemon.get_metric('streamer_messages_total{source="south') == 3


def test_a_second_daemon_is_rejected_before_it_takes_the_session(tmp_path, broker):
    with DaemonThread(tmp_path, broker.url) as daemon:
        daemon.ready()
        with pytest.raises(StreamerError, match="another Streamer is using it"):
            DaemonThread(tmp_path, broker.url).start()
        with pytest.raises(StreamerError, match="Give --listen another address"):
            DaemonThread(tmp_path / "other", broker.url, "--listen", daemon.listen).start()
        send_messages(broker, build_number_messages(0, 3))
        daemon.wait_for_messages(3)
        assert "source down" not in daemon.log_text


def test_no_source_is_bad_usage_and_makes_no_directory(tmp_path):
    with pytest.raises(InputError, match="Give a SOURCE"):
        DaemonThread(tmp_path).start()
    assert not list(tmp_path.iterdir())
