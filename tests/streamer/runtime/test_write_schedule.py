"""When messages are committed, and when models are saved."""

import asyncio

import pytest

from streamer.connectors.ingest_queue import IngestQueue
from streamer.core.message_batch import MessageBatch
from streamer.runtime.checkpoint_schedule import Backlog, is_checkpoint_due
from streamer.runtime.journal_consumer import JournalConsumer
from streamer.runtime.journal_writer import COMMIT_INTERVAL_SECONDS, CommitThrottle, collect_batches
from streamer.runtime.state_format import open_state_directory
from streamer.storage.crash_marker import CrashPosition
from tests.support.feeds import build_message, build_settings

NEVER = 1e12


def test_a_steady_feed_is_throttled_after_a_burst_and_a_pause_restores_it():
    throttle, now, delays = CommitThrottle(), 0.0, []
    for _ in range(100):
        delays.append(max(throttle.get_next_commit_time() - now, 0))
        now += delays[-1]
        throttle.take_token(now)
    assert delays == pytest.approx([0] * 20 + [COMMIT_INTERVAL_SECONDS] * 80, abs=1e-9)
    for _ in range(1000):  # Urgent commits.
        throttle.take_token(now)
    assert throttle.get_next_commit_time() == pytest.approx(now + COMMIT_INTERVAL_SECONDS)


@pytest.mark.parametrize(
    ("capacity", "last_batch"),
    [
        (1 << 30, MessageBatch("s", size=1, is_urgent=True)),
        (1 << 30, MessageBatch("s", size=1 << 20)),
        (100, MessageBatch("s", size=100)),
        (1 << 30, None),
    ],
    ids=["urgent", "large", "full queue", "closed queue"],
)
async def test_small_batches_wait_until_a_commit_is_needed(capacity, last_batch):
    queue = IngestQueue(capacity)
    task = asyncio.create_task(collect_batches(queue, NEVER))
    for _ in range(5):
        queue.put_batch(MessageBatch("s", size=1))
        await asyncio.sleep(0)
    assert not task.done()
    queue.put_batch(last_batch) if last_batch else queue.close()
    assert len(await task) == 5 + bool(last_batch)


async def test_large_batches_share_a_commit_that_precedes_the_deadline():
    queue = IngestQueue(1 << 30)
    task = asyncio.create_task(collect_batches(queue, NEVER))
    for _ in range(2):
        queue.put_batch(MessageBatch("s", size=64 << 10))
        await asyncio.sleep(0)
    assert len(await task) == 2


async def test_the_deadline_ends_the_wait():
    queue = IngestQueue(1 << 30)
    queue.put_batch(MessageBatch("s", size=1))
    assert len(await collect_batches(queue, 0)) == 1


def find_checkpoint_age(checkpoint_bytes, replay_rate, journal_rate, disk_bytes=None):
    for age in range(1, 100_000):
        backlog = Backlog(
            age_seconds=age, replay_seconds=age * replay_rate, journal_bytes=age * journal_rate
        )
        if is_checkpoint_due(backlog, checkpoint_bytes, disk_bytes):
            return age
    return None


def test_a_slow_feed_writes_no_more_checkpoint_than_journal():
    assert find_checkpoint_age(10_000_000, replay_rate=0.001, journal_rate=5000) == 2000
    assert find_checkpoint_age(0, replay_rate=0, journal_rate=1) == 60


def test_a_busy_feed_bounds_the_replay_and_the_journal():
    assert find_checkpoint_age(100_000, replay_rate=1, journal_rate=10**7) == 1
    assert find_checkpoint_age(10**8, replay_rate=1, journal_rate=10**6) == 6
    assert find_checkpoint_age(10**9, replay_rate=1, journal_rate=10**6) == 15
    assert find_checkpoint_age(10**9, replay_rate=1, journal_rate=10**6, disk_bytes=10**7) == 2


@pytest.mark.parametrize(("crashed_entry", "expected"), [(0, [6]), (4, [3, 1, 1, 1])])
def test_a_replay_merges_the_entries_before_the_last_crash(crashed_entry, expected):
    with open_state_directory(None) as store:
        for number in range(6):
            store.journal.append_batches([MessageBatch("s", [build_message(str(number))])])
        store.crash_marker.write_position(CrashPosition(crashed_entry))
        store.journal.last_entry_at_open = 0
        consumer, sizes = JournalConsumer(build_settings(), store), []
        consumer.pipeline.process_in_steps = lambda batch, _: iter([sizes.append(len(batch))])
        consumer._step_size = 100
        list(consumer.replay_journal(6))
        for write in consumer.generate_checkpoint_writes():
            write()
        assert (sizes, store.journal.checkpointed_entry) == (expected, 6)
