"""When to checkpoint: soon enough to bound a restart, and seldom enough to spare the disk."""

from dataclasses import dataclass

_SAVE_SECONDS_PER_BYTE = 3e-9
_MIN_WORK_PER_SAVE, _TARGET_WORK_PER_SAVE = 5, 30
"""Replay time between checkpoints, as multiples of the time that a checkpoint takes."""
_MIN_WORK_SECONDS, _MAX_WORK_SECONDS = 0.5, 6
"""With more to replay, a restart after a crash takes over ten times as long as an empty one.
Large state exceeds the maximum, so that checkpoints take at most a sixth of the time."""
_MIN_AGE_SECONDS = 60
_IDLE_BYTES_PER_SECOND = 2048
"""The mean write rate of the checkpoints that only their age calls for."""
_MAX_JOURNAL_BYTES = 512 << 20
_DISK_BYTES_PER_JOURNAL_BYTE = 5
_MIN_JOURNAL_BYTES = 1 << 20


@dataclass(frozen=True, kw_only=True)
class Backlog:
    """What has accumulated since the last checkpoint."""

    age_seconds: float
    replay_seconds: float
    journal_bytes: int


def is_checkpoint_due(backlog: Backlog, checkpoint_bytes: int, disk_bytes: int | None) -> bool:
    """Return whether `backlog` is worth a checkpoint of `checkpoint_bytes`.

    The result is monotonic: a larger checkpoint is never due earlier. With a limit of `disk_bytes`
    on the state directory, the journal gets a fixed share of it.
    """
    save_seconds = _SAVE_SECONDS_PER_BYTE * checkpoint_bytes
    max_work = max(_MAX_WORK_SECONDS, _MIN_WORK_PER_SAVE * save_seconds)
    target_work = max(_MIN_WORK_SECONDS, _TARGET_WORK_PER_SAVE * save_seconds)
    max_journal_bytes = _MAX_JOURNAL_BYTES
    if disk_bytes is not None:
        share = max(disk_bytes // _DISK_BYTES_PER_JOURNAL_BYTE, _MIN_JOURNAL_BYTES)
        max_journal_bytes = min(max_journal_bytes, share)
    return (
        backlog.replay_seconds >= max_work
        or backlog.journal_bytes >= max_journal_bytes
        or (backlog.replay_seconds >= target_work and backlog.journal_bytes >= checkpoint_bytes)
        or backlog.age_seconds >= max(_MIN_AGE_SECONDS, checkpoint_bytes / _IDLE_BYTES_PER_SECOND)
    )
