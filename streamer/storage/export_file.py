"""The file of `streamer state export`, written and read one record at a time.

It is a signature, the format number, and records: schemas, then streams, then an end record. Each
record is its size, its CRC-32 and a MessagePack map. Numbers are little-endian and 32 bits wide.
"""

import struct
from collections.abc import Iterable, Iterator
from typing import BinaryIO

import msgspec
from isal.isal_zlib import crc32

from streamer.core.errors import InputError
from streamer.storage.format_1_export import Format1ExportReader
from streamer.storage.schema import FORMAT, BlobMigration

_SIGNATURE = b"streamer export\n"
_RECORD_HEADER = struct.Struct("<II")
_MAX_RECORD_BYTES = 1 << 30
"""Above SQLite's limit for a blob, so a larger size is corrupt."""


class SchemaRecord(msgspec.Struct, tag="schema", forbid_unknown_fields=True):
    data: bytes


class StreamRecord(msgspec.Struct, tag="stream", forbid_unknown_fields=True):
    name: str
    data: bytes


class _EndRecord(msgspec.Struct, tag="end", forbid_unknown_fields=True):
    record_count: int


type ExportRecord = SchemaRecord | StreamRecord
_decode_record = msgspec.msgpack.Decoder(SchemaRecord | StreamRecord | _EndRecord).decode


def encode_export(records: Iterable[ExportRecord]) -> Iterator[bytes]:
    """Yield consecutive chunks of the export file that holds `records`."""
    yield _SIGNATURE + FORMAT.to_bytes(4, "little")
    record_count = 0
    for record in records:
        yield from _encode_record(record)
        record_count += 1
    yield from _encode_record(_EndRecord(record_count))


def read_export(file: BinaryIO, path: str, migrate_stream: BlobMigration) -> Iterator[ExportRecord]:
    """Check the header of `file`, and return an iterator over its records.

    Both raise an InputError that names `path` if the file is invalid, so commit nothing before
    the iterator ends. `migrate_stream` converts each stream of a format 1 file, given its name.
    """
    if (signature := file.read(len(_SIGNATURE))) != _SIGNATURE:
        try:
            reader = Format1ExportReader(file, signature)
        except ValueError:
            raise _build_incomplete_error(path) from None
        _check_format(reader.format, 1, path)
        return _read_format_1_records(reader, path, migrate_stream)
    _check_format(int.from_bytes(_read_exactly(file, 4, path), "little"), FORMAT, path)
    return _read_records(file, path)


def _encode_record(record: ExportRecord | _EndRecord) -> tuple[bytes, bytes]:
    body = msgspec.msgpack.encode(record)
    return _RECORD_HEADER.pack(len(body), crc32(body)), body


def _read_records(file: BinaryIO, path: str) -> Iterator[ExportRecord]:
    record_count = 0
    while not isinstance(record := _read_record(file, path), _EndRecord):
        yield record
        record_count += 1
    if record.record_count != record_count or file.read(1):
        raise InputError(f"{path} is damaged: it has missing or extra records.")


def _read_record(file: BinaryIO, path: str) -> ExportRecord | _EndRecord:
    size, crc = _RECORD_HEADER.unpack(_read_exactly(file, _RECORD_HEADER.size, path))
    if size > _MAX_RECORD_BYTES or crc32(body := _read_exactly(file, size, path)) != crc:
        raise _build_checksum_error(path)
    try:
        record: ExportRecord | _EndRecord = _decode_record(body)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} has a record that cannot be decoded: {error}.") from None
    return record


def _read_exactly(file: BinaryIO, size: int, path: str) -> bytes:
    if len(data := file.read(size)) < size:
        raise _build_incomplete_error(path)
    return data


def _read_format_1_records(
    reader: Format1ExportReader, path: str, migrate_stream: BlobMigration
) -> Iterator[StreamRecord]:
    try:
        for name, crc, blob in reader.read_streams():
            if crc32(blob) != crc:
                raise _build_checksum_error(path)
            yield StreamRecord(name, migrate_stream(name, blob))
    except ValueError:
        raise _build_incomplete_error(path) from None


def _check_format(actual: int, expected: int, path: str) -> None:
    if actual != expected:
        raise InputError(f"{path} has format {actual}; this Streamer reads formats 1 to {FORMAT}.")


def _build_incomplete_error(path: str) -> InputError:
    return InputError(f"{path} is not a complete file from `streamer state export`.")


def _build_checksum_error(path: str) -> InputError:
    return InputError(f"{path} is damaged: a record does not match its checksum.")
