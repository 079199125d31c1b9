"""The file that `audit --save` writes and `--model FILE` reads."""

import math
import zlib
from collections.abc import Container, Sequence
from pathlib import Path
from typing import Any, Final

import msgspec
from msgspec.structs import replace

from engine import Model
from streamer.config.settings import Settings
from streamer.config.stream import BUILT_IN_MODELS, StreamOptions
from streamer.core.errors import InputError
from streamer.core.records import Names
from streamer.core.suggestions import suggest_names
from streamer.core.timestamps import parse_duration
from streamer.streams.schema import Field

MAGIC: Final = b"Streamer model\n"
FORMAT: Final = 2
FINGERPRINTED_ROWS: Final = 32
_HEADER_SIZE: Final = len(MAGIC) + 2
_MAX_OVERLAP_FRACTION: Final = 0.02
_MIN_DISTINCT_FINGERPRINTS: Final = 5

_FIXED: Final = (
    *("horizon", "inputs", "shape", "front_end", "front_end_rows", "shared_scale", "task"),
    *("counter", "every"),
)
"""The options that the weights depend on."""
_SUGGESTED: Final = ("target", "time", "timezone", "missing")
"""The options that apply unless others are given."""


class SavedNetwork(msgspec.Struct, forbid_unknown_fields=True):
    """The network that the audit scored, with its scaler. Only `streamer.audit` opens it."""

    shape: tuple[int, ...]
    inputs: list[str]
    sigmoid_output: bool
    arrays: dict[str, bytes]


class SavedModel(msgspec.Struct, forbid_unknown_fields=True):
    options: StreamOptions
    fields: dict[str, Field]
    """The kind of each target and input, with the codes of their classes."""
    models: dict[str, bytes]
    """The daemon's model of each target, after the file's last row."""
    network: SavedNetwork
    period: tuple[float, float]
    """The first and last time in the file. NaN if it has none."""
    fingerprints: list[float]
    """Of its first rows, by which a file without times is recognized."""

    def matches_fingerprints(self, fingerprints: list[float]) -> bool:
        """Return whether `fingerprints` are its own. Rows that hardly vary could be any feed's."""
        is_distinctive = len(set(fingerprints)) >= _MIN_DISTINCT_FINGERPRINTS
        return fingerprints == self.fingerprints and is_distinctive

    def overlaps_period(self, first: float, last: float) -> bool:
        """Return whether the period from `first` to `last` overlaps its training period."""
        start, end = self.period
        return min(end, last) - max(start, first) > _MAX_OVERLAP_FRACTION * (last - first)

    def dump(self) -> bytes:
        """Return the contents of its file."""
        body = msgspec.msgpack.encode(self)
        return MAGIC + FORMAT.to_bytes(2, "little") + body + _compute_checksum(body)


class Format1Field(msgspec.Struct, forbid_unknown_fields=True):
    """A `Field` as format 1 stored it."""

    kind: str
    labels: list[str]
    only: str | None
    latest: float

    def convert_field(self) -> Field:
        """Return it in the current format."""
        values = {"kind": self.kind, "labels": self.labels, "only_label": self.only}
        return msgspec.convert(values, Field)


class _Format1Model(msgspec.Struct, forbid_unknown_fields=True):
    options: StreamOptions
    fields: dict[str, Format1Field]
    models: dict[str, bytes]
    network: SavedNetwork
    period: tuple[float, float]
    opening: list[float]


def _decode_saved_model(body: bytes, version: int) -> SavedModel:
    if version == FORMAT:
        return msgspec.msgpack.decode(body, type=SavedModel)
    old = msgspec.msgpack.decode(body, type=_Format1Model)
    fields = {name: field.convert_field() for name, field in old.fields.items()}
    return SavedModel(old.options, fields, old.models, old.network, old.period, old.opening)


def compute_fingerprint(columns: Names, row: Sequence[float], fields: Container[str]) -> float:
    """Return a number that is equal for equal readings of `fields`, in any order of `columns`."""
    return math.fsum(v for n, v in zip(columns, row, strict=True) if n in fields and v == v)


def _compute_checksum(body: bytes) -> bytes:
    return zlib.crc32(body).to_bytes(4, "little")


def read_saved_model(path: str | Path) -> SavedModel:
    """Read the saved model at `path`. Raises InputError if it is unusable."""
    try:
        with open(path, "rb") as file:
            head = file.read(_HEADER_SIZE)
            if not head.startswith(MAGIC):
                raise InputError(f"{path} is not a model saved by `streamer audit --save`.")
            rest = file.read()
    except OSError as error:
        raise InputError(f"Cannot read the model {path}: {error.strerror}.") from None
    try:
        if not 1 <= (version := int.from_bytes(head[len(MAGIC) :], "little")) <= FORMAT:
            raise ValueError(f"it has format {version}, and this version reads up to {FORMAT}")
        if _compute_checksum(rest[:-4]) != rest[-4:]:
            raise ValueError("it is damaged")
        saved = _decode_saved_model(rest[:-4], version)
        for model in saved.models.values():
            Model.load(model)
    except (ValueError, msgspec.DecodeError) as error:
        raise InputError(f"Cannot use the model {path}: {error}. Audit the file again.") from None
    return saved


def open_saved_models(settings: Settings) -> tuple[Settings, dict[str, SavedModel]]:
    """Return `settings` with the options of their saved models, and those models by path."""
    models: dict[str, SavedModel] = {}

    def complete_options(options: StreamOptions) -> StreamOptions:
        path = options.model
        if path in BUILT_IN_MODELS:
            return options
        if path not in models:
            if not Path(path).exists():
                hint = suggest_names(path, BUILT_IN_MODELS)
                raise InputError(f"--model: there is no model or file {path!r}. {hint}")
            models[path] = read_saved_model(path)
        return _merge_options(options, models[path].options)

    topics = tuple((pattern, complete_options(options)) for pattern, options in settings.topics)
    return replace(settings, defaults=complete_options(settings.defaults), topics=topics), models


def _merge_options(given: StreamOptions, saved: StreamOptions) -> StreamOptions:
    unset = StreamOptions()
    chosen = {n for n in _FIXED + _SUGGESTED if getattr(given, n) != getattr(unset, n)}
    differences = [
        f"--{name.replace('_', '-')} is {_format_option(getattr(given, name))}, "
        f"but the model has {_format_option(getattr(saved, name))}"
        for name in (*_FIXED, "target")
        if name in chosen and not _are_compatible(name, getattr(given, name), getattr(saved, name))
    ]
    if differences:
        raise InputError(f"The model {given.model} does not fit: {'; '.join(differences)}.")
    inherited = [*_FIXED, *(name for name in _SUGGESTED if name not in chosen)]
    try:
        return replace(given, **{name: getattr(saved, name) for name in inherited})
    except ValueError as error:
        raise InputError(f"The model {given.model} does not fit: {error}") from None


def _are_compatible(name: str, given: Any, saved: Any) -> bool:
    if name == "target":
        return set(given) <= set(saved)
    if name == "every" and saved:
        return parse_duration(given) == parse_duration(saved)
    return bool(set(given) == set(saved) if name in ("inputs", "counter") else given == saved)


def _format_option(value: Any) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, tuple):
        value = ",".join(map(str, value)) or None
    return "none" if value is None else str(value)
