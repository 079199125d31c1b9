"""`python -m tests.support.fault_injection CRASH_POINT N run ...`: Streamer, killing itself the
Nth time that it reaches that point.

An external kill rarely hits these points, as each lasts well under a millisecond.
"""

import os
import resource
import signal
import sys
from itertools import count

from streamer.cli.main import main
from streamer.connectors.http.commits import GroupCommitter
from streamer.connectors.mqtt.connection import Connection
from streamer.pipeline.executor import Executor
from streamer.pipeline.pipeline import Pipeline
from streamer.runtime import checkpoint_schedule, journal_consumer
from streamer.storage.journal import Journal
from streamer.storage.store import Store

POISON = b"poison"
CRASH_POINTS = {
    "before a commit": (Journal, "append_batches"),
    "between commit and acknowledgement": (Connection, "acknowledge_messages"),
    "while learning": (Executor, "_run_cases"),
    "with a checkpoint staged": (Store, "commit_checkpoint"),
    "in a checkpoint's last transaction": (Journal, "trim_entries"),
}
HTTP_CRASH_POINTS = {
    **{name: point for name, point in CRASH_POINTS.items() if point[0] is not Connection},
    "between commit and response": (GroupCommitter, "_acknowledge_oldest"),
}


def kill_before_call(owner, name, condition):
    method = getattr(owner, name)

    def kill_or_call(*arguments):
        if condition(*arguments):
            os.kill(os.getpid(), signal.SIGKILL)
        return method(*arguments)

    setattr(owner, name, kill_or_call)


def is_poisoned(envelopes):
    return any(envelope.payload == POISON for envelope in envelopes)


if __name__ == "__main__":
    crash_point, call_number, *command = sys.argv[1:]
    if crash_point == "on poison":
        kill_before_call(Pipeline, "_process_source_run", lambda _, __, run: is_poisoned(run))
    elif crash_point == "on a full disk":  # The log still fits.
        resource.setrlimit(resource.RLIMIT_FSIZE, (3000, resource.RLIM_INFINITY))
    else:
        calls = count(1)
        owner, name = (CRASH_POINTS | HTTP_CRASH_POINTS)[crash_point]
        kill_before_call(owner, name, lambda *_: next(calls) == int(call_number))
        # Checkpoints as a busy daemon's are: frequent, and staged in several transactions.
        checkpoint_schedule._MAX_WORK_SECONDS = checkpoint_schedule._MIN_WORK_PER_SAVE = 0.003
        journal_consumer.STAGING_BYTES = 1
    main(command)
