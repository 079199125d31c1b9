"""The process that runs one `--challenger`, with a model for each stream, target and horizon.

Its argument is the file descriptor of a socket to the daemon. It answers each call at once, so
that the daemon knows which one has hung.
"""

import math
import os
import pkgutil
import signal
import socket
import sys
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Final

import msgspec

from streamer.challengers.layers import LayerMonitor
from streamer.challengers.protocol import (
    CREATION_TIMEOUT_FACTOR,
    IMPORT_TIMEOUT_SECONDS,
    MAX_FRAME_BYTES,
    Call,
    Configuration,
    Label,
    Reply,
    decode_state,
    encode_frame,
    encode_state,
    read_frame,
)
from streamer.core.logs import configure_logs

_MAX_TEXT_LENGTH: Final = 300
_MAX_PROBABILITIES: Final = 1000


class InvalidResultError(Exception):
    """A model returned something that cannot be used."""


class _Instance:
    """One model, with the monitor of its layers."""

    def __init__(self, factory: Callable[[], Any], configuration: Configuration) -> None:
        self._model = factory()
        for method in ("predict_one", "learn_one"):
            if not hasattr(self._model, method):
                raise InvalidResultError(f"{type(self._model).__name__} has no method {method}")
        self._monitor = LayerMonitor(
            configuration.saturation_window, configuration.saturation_threshold
        )

    def predict_target(self, call: Call) -> Reply:
        """A model may change the features that it is given, so each call gets a copy."""
        prediction, probabilities = self._model.predict_one(dict(call.features)), None
        if call.method == "predict_class":
            if isinstance(prediction, Mapping):
                prediction, probabilities = None, prediction
            elif hasattr(self._model, "predict_proba_one"):
                with suppress(NotImplementedError):
                    probabilities = self._model.predict_proba_one(dict(call.features))
        return Reply(
            None if prediction is None else _convert_to_label(prediction),
            _convert_probabilities(probabilities) if probabilities else None,
        )

    def learn_case(self, call: Call) -> Reply:
        self._model.learn_one(call.features, call.target)
        if not hasattr(self._model, "get_activations"):
            return Reply()
        return Reply(layers=self._monitor.observe_model(self._model))

    def save_state(self) -> Reply:
        if not (hasattr(self._model, "get_state") and hasattr(self._model, "set_state")):
            return Reply()
        monitor = self._monitor
        state = encode_state([self._model.get_state(), monitor.case_count, monitor.layers])
        if len(state) > MAX_FRAME_BYTES // 2:
            raise InvalidResultError(f"get_state gave over {MAX_FRAME_BYTES // 2:,} bytes")
        return Reply(state=state)

    def restore_state(self, data: bytes) -> None:
        state, self._monitor.case_count, self._monitor.layers = decode_state(data)
        self._model.set_state(state)


class _Host:
    def __init__(self, configuration: Configuration) -> None:
        self._configuration = configuration
        self._factory = _import_factory(configuration.name)
        self._instances: dict[int, _Instance | Reply] = {}
        """A model that could not be created is represented by that failure."""

    def answer_call(self, call: Call) -> Reply:
        if call.method == "drop":
            self._instances.pop(call.instance_id, None)
            return Reply()
        if call.method == "create":
            return self._create_instance(call)
        if isinstance(instance := self._instances[call.instance_id], Reply):
            return instance
        if call.method == "save":
            return instance.save_state()
        is_learning = call.method == "learn"
        return instance.learn_case(call) if is_learning else instance.predict_target(call)

    def _create_instance(self, call: Call) -> Reply:
        try:
            instance = _Instance(self._factory, self._configuration)
        except BaseException as error:
            self._instances[call.instance_id] = _describe_failure(error)
            return Reply()
        if call.state is not None:
            try:
                instance.restore_state(call.state)
            except BaseException:
                self._create_instance(Call("create", call.instance_id))
                raise
        self._instances[call.instance_id] = instance
        return Reply(is_restored=call.state is not None)


def _import_factory(name: str) -> Callable[[], Any]:
    module, _, attribute = name.rpartition(":")
    sys.path.insert(0, os.getcwd())
    if module.endswith(".py"):
        path = Path(module).resolve(strict=True)
        sys.path.insert(0, str(path.parent))
        module = path.stem
    factory: Callable[[], Any] = pkgutil.resolve_name(f"{module}:{attribute}")
    if not callable(factory):
        raise InvalidResultError(f"{attribute} must be a function or class that returns a model")
    return factory


def _convert_to_label(value: Any) -> Label:
    if type(value) is float and math.isfinite(value):
        return value
    original = value
    with suppress(AttributeError, ValueError, RuntimeError):
        value = value.item()  # numpy's and PyTorch's scalars, and arrays of one element
    if isinstance(value, str):
        return _shorten_text(value)
    if isinstance(value, bool) or (type(value) is int and abs(value) < 2**63):
        return value
    with suppress(TypeError, ValueError, OverflowError):
        if hasattr(value, "__float__") and math.isfinite(number := float(value)):
            return number
    raise InvalidResultError(f"it predicted {original!r}")


def _convert_probabilities(probabilities: Mapping[Any, Any]) -> list[tuple[Label, float]]:
    pairs = [(_convert_to_label(label), float(p)) for label, p in probabilities.items()]
    is_distribution = all(p >= 0 for _, p in pairs) and sum(p for _, p in pairs) <= 1.01
    if not is_distribution or len(pairs) > _MAX_PROBABILITIES:
        raise InvalidResultError(f"it predicted the probabilities {probabilities!r}")
    return pairs


def _shorten_text(text: str) -> str:
    return text[:_MAX_TEXT_LENGTH].encode(errors="replace").decode()


def _describe_failure(error: BaseException) -> Reply:
    if isinstance(error, InvalidResultError):
        return Reply(failure="invalid", message=_shorten_text(str(error)))
    message = _shorten_text(traceback.format_exception_only(error)[-1].strip())
    frame = traceback.extract_tb(error.__traceback__)[-1]
    if not frame.filename.startswith(("<", str(Path(__file__).parent))):
        message += _shorten_text(f" ({Path(frame.filename).name}, line {frame.lineno})")
    return Reply(failure="exception", message=message)


def _serve_calls(connection: socket.socket) -> None:
    """The alarms end a hung process whose daemon was killed. Otherwise the daemon acts first."""
    file = connection.makefile("rb")
    configuration = msgspec.msgpack.decode(read_frame(file), type=Configuration)
    signal.alarm(2 * math.ceil(IMPORT_TIMEOUT_SECONDS))
    try:
        host = _Host(configuration)
    except BaseException as error:
        return connection.sendall(encode_frame(_describe_failure(error)))
    connection.sendall(encode_frame(Reply()))
    alarm_seconds = min(2 * math.ceil(CREATION_TIMEOUT_FACTOR * configuration.timeout), 10**8)
    decode_calls = msgspec.msgpack.Decoder(list[Call]).decode
    while True:
        signal.alarm(0)
        for call in decode_calls(read_frame(file)):
            signal.alarm(alarm_seconds)
            try:
                reply = host.answer_call(call)
            except BaseException as error:  # A model's `sys.exit` must not end the other models.
                reply = _describe_failure(error)
            signal.alarm(0)  # The daemon may be busy with another challenger.
            connection.sendall(encode_frame(reply))


if __name__ == "__main__":
    # A service manager signals every process, but the daemon's last checkpoint needs this one.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    configure_logs()
    with suppress(EOFError, ConnectionError):
        _serve_calls(socket.socket(fileno=int(sys.argv.pop())))
    os._exit(0)  # A model's threads must not keep it alive.
