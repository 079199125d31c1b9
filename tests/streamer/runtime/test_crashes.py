import signal

from benchmarks.crashes import EXTERNAL_KILL, is_lossless, run_trial
from streamer.pipeline.pipeline import Pipeline
from streamer.runtime.state_format import open_state_directory
from tests.support.daemons import DaemonThread, ForkedDaemon
from tests.support.fault_injection import CRASH_POINTS, POISON, is_poisoned
from tests.support.programs import wait_until
from tests.support.transports import build_number_messages, send_messages

POISONED = [*build_number_messages(0, 20), ("bad", POISON), *build_number_messages(20, 40)]


def test_kills_at_the_crash_points_change_nothing(tmp_path):
    result = run_trial(tmp_path, [*CRASH_POINTS, EXTERNAL_KILL], kind=ForkedDaemon)
    assert is_lossless(result), result
    assert result["redelivered"] > 0


def check_that_only_the_poison_is_set_aside(daemon):
    daemon.wait_for_messages(len(POISONED))
    assert (daemon.get_case_counts(), daemon.summary()["rejected"]) == ({"n": 40}, {"set_aside": 1})
    assert "set aside a message that crashes" in daemon.log_text
    daemon.stop()
    with open_state_directory(daemon.state) as store:
        (item,) = store.quarantine.list_entries()
        assert store.quarantine.get_item(item.number) == ("message/bad", POISON)


def test_a_message_that_raises_is_quarantined_while_the_daemon_runs_on(
    tmp_path, broker, monkeypatch
):
    handle = Pipeline.process_in_steps

    def handle_then_raise(pipeline, envelopes, step_size):
        yield from handle(pipeline, envelopes, step_size)
        if is_poisoned(envelopes):
            raise ZeroDivisionError

    monkeypatch.setattr(Pipeline, "process_in_steps", handle_then_raise)
    with DaemonThread(tmp_path, broker.url) as daemon:
        daemon.ready()
        send_messages(broker, POISONED)
        check_that_only_the_poison_is_set_aside(daemon)


def test_a_message_that_kills_the_process_is_quarantined_at_the_fourth_start(tmp_path, broker):
    with DaemonThread(tmp_path, broker.url) as first:
        first.ready()
    send_messages(broker, POISONED)
    daemon, program = (
        ForkedDaemon(tmp_path, broker.url),
        ("tests.support.fault_injection", "on poison", "0"),
    )
    try:
        for _ in range(3):
            daemon.start(program)
            wait_until(lambda: not daemon.is_running)
            assert daemon.process.poll() == -signal.SIGKILL
        check_that_only_the_poison_is_set_aside(daemon.start(program))
    finally:
        daemon.kill()
