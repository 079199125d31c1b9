"""`streamer`, whose bridge is killed between its first commit and the acknowledgements."""

import os
import signal

from streamer.cli.main import main
from streamer.runtime.kafka.bridge_store import BridgeStore

commit_batches = BridgeStore.commit_batches


def commit_and_crash(store, batches):
    commit_batches(store, batches)
    if any(batch.envelopes for batch in batches):
        os.kill(os.getpid(), signal.SIGKILL)


BridgeStore.commit_batches = commit_and_crash
main()
