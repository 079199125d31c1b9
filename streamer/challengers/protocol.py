"""The messages between the daemon and a challenger's process. They are data, never pickles."""

import io
import struct
from typing import Any, BinaryIO, Final, Literal, get_args

import msgspec
import numpy as np

type Label = bool | int | float | str
type Features = dict[str, Label]
type Method = Literal["create", "predict", "predict_class", "learn", "save", "drop"]
type FailureReason = Literal["exception", "invalid", "timeout", "crash"]

FAILURE_REASONS: Final[tuple[str, ...]] = get_args(FailureReason.__value__)
MAX_FRAME_BYTES: Final = 1 << 29
CREATION_TIMEOUT_FACTOR: Final = 10
"""Creating or saving a model may take this many times as long as a prediction."""
IMPORT_TIMEOUT_SECONDS: Final = 120.0
_LENGTH: Final = struct.Struct("<Q")
_ARRAY_CODE: Final = 1


class Configuration(msgspec.Struct):
    """The first message to a process."""

    name: str
    timeout: float
    saturation_window: int
    saturation_threshold: float


class Call(msgspec.Struct, array_like=True):
    """`predict_class` also asks for probabilities."""

    method: Method
    instance_id: int
    features: Features = {}
    target: Label | None = None
    state: bytes | None = None


class LayerReport(msgspec.Struct):
    """One hidden layer over the last window. Each list has an element for each unit."""

    slopes: list[float]
    """Mean slopes, as fractions of the steepest."""
    dead: list[bool]
    reinitialization_counts: list[int]

    def __post_init__(self) -> None:
        if not 0 < len(self.slopes) == len(self.dead) == len(self.reinitialization_counts):
            raise ValueError("the lists of a layer must have one length, above 0")


class Reply(msgspec.Struct, omit_defaults=True):
    prediction: Label | None = None
    probabilities: list[tuple[Label, float]] | None = None
    layers: list[LayerReport] | None = None
    state: bytes | None = None
    is_restored: bool = False
    failure: FailureReason | None = None
    message: str = ""


def encode_frame(message: Any) -> bytes:
    """Return `message` as MessagePack, after its length."""
    body = msgspec.msgpack.encode(message)
    return _LENGTH.pack(len(body)) + body


def read_frame(file: BinaryIO) -> bytes:
    """Return the body of the next frame in `file`. Raises EOFError if there is no complete one."""
    if len(header := file.read(_LENGTH.size)) == _LENGTH.size:
        (length,) = _LENGTH.unpack(header)
        if length <= MAX_FRAME_BYTES and len(body := file.read(length)) == length:
            return body
    raise EOFError


def encode_state(state: Any) -> bytes:
    """Serialize `state`, which holds plain data and numpy arrays. Raises TypeError otherwise."""
    return msgspec.msgpack.encode(state, enc_hook=_encode_array)


def decode_state(data: bytes) -> Any:
    """Deserialize `data`, a result of `encode_state`."""
    return msgspec.msgpack.decode(data, ext_hook=_decode_array)


def _encode_array(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if not isinstance(value, np.ndarray):
        raise TypeError(
            "a state may hold only numbers, text, bytes, lists, dicts and numpy arrays, "
            f"not {type(value).__name__}"
        )
    file = io.BytesIO()
    np.save(file, value, allow_pickle=False)
    return msgspec.msgpack.Ext(_ARRAY_CODE, file.getvalue())


def _decode_array(_code: int, data: memoryview) -> Any:
    return np.load(io.BytesIO(data), allow_pickle=False)
