"""The daemon's side of a challenger's process: it sends calls, and restarts one that fails."""

import itertools
import os
import signal
import socket
import subprocess
import sys
import weakref
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import BinaryIO, Final

import msgspec

from streamer.challengers.protocol import (
    CREATION_TIMEOUT_FACTOR,
    IMPORT_TIMEOUT_SECONDS,
    Call,
    Configuration,
    Reply,
    encode_frame,
    read_frame,
)
from streamer.core.errors import InputError

SUSPENDED_CALLS: Final = (0, 200, 2000, 20_000, 200_000)
"""The calls that are skipped after each successive timeout or crash, which stalls the pipeline."""
HEALTHY_CALLS: Final = 200_000
"""After this many answered calls, earlier timeouts and crashes no longer count."""
SKIPPED: Final = Reply()
"""In place of the reply to a call that was not made."""
_MIN_ANSWERED_CALLS: Final = 10
_CALLS_PER_FRAME: Final = 1024
_STATE_BYTES_PER_FRAME: Final = 16 << 20
_decode_reply = msgspec.msgpack.Decoder(Reply).decode
_instance_ids = itertools.count()


class RemoteModel:
    """One model of a challenger. It is created in the process at its first call."""

    def __init__(self, state: bytes | None = None) -> None:
        self.id = next(_instance_ids)
        self.state = state
        """Its last checkpoint, from which it is created."""
        self.process: ChallengerProcess | None = None
        self.generation = -1
        """That of `process` in which it was last created."""

    def save_state(self) -> Reply:
        """Update `state`, if the model is running. It is None if the model cannot give one."""
        process = self.process
        if process is None or self.generation != process.generation:
            return SKIPPED
        ((_, reply),) = process.make_calls([(self, Call("save", self.id))])
        if reply.failure in (None, "exception", "invalid"):
            self.state = reply.state
        return reply


class ChallengerProcess:
    def __init__(self, configuration: Configuration) -> None:
        """Start the process, and import the factory. Raises InputError if that fails."""
        self.generation = 0
        """It changes whenever the process ends, and with it all its models."""
        self._configuration = configuration
        self._connection: _Connection | None = None
        self._dropped_ids: list[int] = []
        self._failure_count = self._suspended_count = self._answered_count = 0
        if (reply := self._start_process()).failure:
            ending = "" if reply.message.endswith((".", "?")) else "."
            name = configuration.name
            raise InputError(f"Cannot load --challenger {name}: {reply.message}{ending}")

    def close(self) -> None:
        """End the process."""
        if self._connection:
            self._connection.close()
        self._connection, self.generation = None, self.generation + 1

    def make_calls(
        self, calls: Sequence[tuple[RemoteModel, Call]]
    ) -> list[tuple[Reply | None, Reply]]:
        """Make `calls` in order, whatever the models do.

        Return for each the reply to its model's creation, if that came first, and its own reply.
        """
        results: list[tuple[Reply | None, Reply]] = []
        while remaining_count := len(calls) - len(results):
            if skipped_count := min(self._suspended_count, remaining_count):
                self._suspended_count -= skipped_count
                results += [(None, SKIPPED)] * skipped_count
            elif self._connection is None and (reply := self._start_process()).failure:
                self._suspended_count = SUSPENDED_CALLS[-2]
                results.append((None, reply))
            else:
                results += self._exchange_frames(
                    calls[len(results) : len(results) + _CALLS_PER_FRAME]
                )
        return results

    def _start_process(self) -> Reply:
        try:
            connection = self._connection = _Connection()
        except OSError as error:
            return Reply(failure="crash", message=f"its process cannot start ({error.strerror})")
        connection.send_frame(self._configuration, IMPORT_TIMEOUT_SECONDS)
        if (reply := connection.receive_reply(IMPORT_TIMEOUT_SECONDS)).failure:
            self.close()
        return reply

    def _exchange_frames(
        self, calls: Sequence[tuple[RemoteModel, Call]]
    ) -> Iterator[tuple[Reply | None, Reply]]:
        """Stop early if the frame is full, or after a call that ends the process."""
        assert self._connection is not None
        frame = [Call("drop", self._dropped_ids.pop()) for _ in range(len(self._dropped_ids))]
        state_bytes = 0
        for model, call in calls:
            if state_bytes > _STATE_BYTES_PER_FRAME:
                break
            if model.process is None:
                weakref.finalize(model, self._dropped_ids.append, model.id)
            if (model.process, model.generation) != (self, self.generation):
                model.process, model.generation = self, self.generation
                frame.append(Call("create", model.id, state=model.state))
                state_bytes += len(model.state or b"")
            frame.append(call)
        timeout, creation = self._configuration.timeout, None
        self._connection.send_frame(frame, timeout * CREATION_TIMEOUT_FACTOR ** bool(state_bytes))
        for call in frame:
            is_slow = call.method in ("create", "save")
            reply = self._connection.receive_reply(timeout * CREATION_TIMEOUT_FACTOR**is_slow)
            if reply.failure in ("timeout", "crash"):
                self._suspend_process(is_slow and reply.failure == "timeout")
                yield creation, msgspec.structs.replace(reply, message=_explain(call, reply))
                return
            self._answered_count += 1
            if call.method == "create":
                creation = reply
            elif call.method != "drop":
                yield creation, reply
                creation = None

    def _suspend_process(self, is_long_stall: bool) -> None:
        self.close()
        if self._answered_count >= HEALTHY_CALLS:
            self._failure_count = 0
        # Several stalls within one batch would outlast a scrape's timeout.
        has_failed_at_once = self._failure_count > 0 and self._answered_count < _MIN_ANSWERED_CALLS
        index = max(self._failure_count, 2 * has_failed_at_once, 3 * is_long_stall)
        self._suspended_count = SUSPENDED_CALLS[min(index, len(SUSPENDED_CALLS) - 1)]
        self._failure_count, self._answered_count = index + 1, 0


def _explain(call: Call, reply: Reply) -> str:
    methods = {"create": "its factory or set_state", "learn": "learn_one", "save": "get_state"}
    return f"{reply.message} in {methods.get(call.method, 'predict_one')}"


class _Connection:
    """One run of the process. Its standard output goes to our standard error."""

    def __init__(self) -> None:
        self._socket, child_socket = socket.socketpair()
        with child_socket:
            descriptor = child_socket.fileno()
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-u", "-m", "streamer.challengers.worker", str(descriptor)],
                stdin=subprocess.DEVNULL,
                stdout=2,
                pass_fds=[descriptor],
                start_new_session=True,
                # Threads only slow down a model that takes one case at a time.
                env={"OMP_NUM_THREADS": "1", **os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
            )
        self._file = self._socket.makefile("rb")
        self.close = weakref.finalize(self, _end_process, self._process, self._socket, self._file)

    def send_frame(self, message: object, timeout: float) -> None:
        """A failure shows in the next `receive_reply`."""
        self._socket.settimeout(timeout)
        with suppress(OSError):
            self._socket.sendall(encode_frame(message))

    def receive_reply(self, timeout: float) -> Reply:
        if self._socket.gettimeout() != timeout:
            self._socket.settimeout(timeout)
        try:
            return _decode_reply(read_frame(self._file))
        except TimeoutError:
            return Reply(failure="timeout", message=f"no answer for {timeout:g} s")
        except EOFError, OSError, msgspec.DecodeError:
            self.close()
            status = self._process.returncode
            cause = signal.strsignal(-status) if status < 0 else f"status {status}"
            return Reply(failure="crash", message=f"its process ended ({cause})")


def _end_process(process: subprocess.Popen[bytes], peer: socket.socket, file: BinaryIO) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    file.close()
    peer.close()
