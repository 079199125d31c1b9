"""Finds the record that crashes a pipeline, which would otherwise crash each worker in turn."""

from collections.abc import Iterator, Sequence
from itertools import groupby

import structlog
from msgspec.structs import replace

from streamer.core.envelope import QUARANTINED, Envelope
from streamer.core.errors import StreamerError
from streamer.pipeline.pipeline import Pipeline
from streamer.runtime.journal_consumer import PipelineCrashError
from streamer.storage.journal import MESSAGE_PREFIX
from streamer.streams.registry import CheckpointStore

type _Identity = tuple[str, float, bytes]
_MAX_ATTEMPTS = 2


class CrashIsolator:
    """It is shared by a partition's pipelines, each of which starts from the checkpoint."""

    def __init__(self) -> None:
        self._attempts: dict[_Identity, int] = {}
        """For each envelope of a batch that crashed, how often it has crashed alone."""

    def process_envelopes(
        self, pipeline: Pipeline, store: CheckpointStore, envelopes: Sequence[Envelope]
    ) -> bool:
        """Pass `envelopes` to `pipeline`. Return whether one was moved to quarantine in `store`.

        Raises PipelineCrashError, after which `pipeline` is invalid.
        """
        has_quarantined = False
        for batch in self._split_crashed(envelopes) if self._attempts else [envelopes]:
            first = batch[0]
            if self._attempts.get(_get_identity(first), 0) >= _MAX_ATTEMPTS:
                structlog.get_logger().error("set aside a message that crashes", topic=first.topic)
                key = MESSAGE_PREFIX + first.topic
                store.quarantine_blob(key, first.payload, "it crashed the pipeline")
                batch = [replace(first, flags=QUARANTINED, payload=b"")]
                has_quarantined = True
            try:
                pipeline.process_envelopes(batch)
            except StreamerError:
                raise  # The disk failed, not the message.
            except Exception as error:
                for identity in map(_get_identity, batch):
                    self._attempts[identity] = self._attempts.get(identity, 0) + (len(batch) == 1)
                raise PipelineCrashError from error
        return has_quarantined

    def _split_crashed(self, envelopes: Sequence[Envelope]) -> Iterator[Sequence[Envelope]]:
        for has_crashed, run in groupby(envelopes, lambda e: _get_identity(e) in self._attempts):
            batch = list(run)
            yield from ([envelope] for envelope in batch) if has_crashed else [batch]

    def clear_attempts(self) -> None:
        """Clear the crash counts, once a checkpoint has passed them."""
        self._attempts.clear()


def _get_identity(envelope: Envelope) -> _Identity:
    return envelope.topic, envelope.arrival, envelope.payload
