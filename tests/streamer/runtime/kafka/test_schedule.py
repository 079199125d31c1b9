from types import SimpleNamespace

from streamer.runtime.kafka.schedule import CheckpointSchedule


def find_due_time(schedule, start, unsaved_bytes, replay_seconds=0):
    pipeline = SimpleNamespace(unsaved_bytes=unsaved_bytes)
    partition = SimpleNamespace(pipeline=pipeline, replay_seconds=replay_seconds, replay_bytes=0)
    return next(now for now in range(start, 5000) if schedule.is_due([partition], now))


def test_an_idle_checkpoint_waits_in_proportion_to_its_size():
    sizes = (1000, 10**7, 10**10)
    assert [find_due_time(CheckpointSchedule(0), 0, size) for size in sizes] == [5, 100, 3600]


def test_a_large_checkpoint_waits_after_an_assignment_and_after_a_slow_one():
    schedule = CheckpointSchedule(0)
    assert find_due_time(schedule, 0, 10**8, replay_seconds=4) == 15
    schedule.record_checkpoint(15, 25)
    assert find_due_time(schedule, 25, 10**8, replay_seconds=4) == 55
