import io
import struct
from zlib import crc32

import msgspec
import pytest

from streamer.core.errors import InputError
from streamer.storage.export_file import SchemaRecord, StreamRecord, encode_export, read_export

RECORDS = [SchemaRecord(b"schema"), StreamRecord("kiln", b"first"), StreamRecord("oven", b"second")]
CHUNKS = list(encode_export(RECORDS))
DATA = b"".join(CHUNKS)


def read_records(data):
    return list(read_export(io.BytesIO(data), "FILE", lambda name, blob: name.encode() + blob))


def test_records_are_written_and_read_one_at_a_time():
    records = iter(RECORDS)
    chunks = encode_export(records)
    assert [next(chunks) for _ in range(3)] == CHUNKS[:3]
    assert next(records) == RECORDS[1]
    file = io.BytesIO(DATA)
    reader = read_export(file, "FILE", None)
    assert (next(reader), file.tell()) == (RECORDS[0], sum(map(len, CHUNKS[:3])))
    assert list(reader) == RECORDS[1:]


def test_every_truncation_and_bit_flip_is_detected():
    corrupted = [DATA + b"\0", b"".join(CHUNKS[:3] + CHUNKS[5:])]
    for offset, byte in enumerate(DATA):
        corrupted.append(DATA[:offset])
        corrupted += [
            DATA[:offset] + bytes([byte ^ 1 << bit]) + DATA[offset + 1 :] for bit in (0, 7)
        ]
    for data in corrupted:
        with pytest.raises(InputError, match="FILE"):
            read_records(data)


def test_an_unknown_field_is_an_error():
    body = msgspec.msgpack.encode({"type": "stream", "name": "a", "data": b"", "extra": 1})
    with pytest.raises(InputError, match="unknown field `extra`"):
        read_records(CHUNKS[0] + struct.pack("<II", len(body), crc32(body)) + body)


def test_a_format_1_file_is_checked_and_migrated():
    export = {"type": "streamer streams", "format": 1, "streams": {"a": (crc32(b"1"), b"1")}}
    assert read_records(msgspec.msgpack.encode(export)) == [StreamRecord("a", b"a1")]
    for change in {"format": 3}, {"streams": {"a": (0, b"1")}}, {"extra": 1}:
        with pytest.raises(InputError, match="FILE"):
            read_records(msgspec.msgpack.encode(export | change))


def test_a_format_1_file_is_read_one_stream_at_a_time():
    blobs = {"n" * size: bytes(size) for size in (0, 31, 32, 255, 256, 70_000, *range(1, 20))}
    streams = {name: (crc32(blob), blob) for name, blob in blobs.items()}
    data = msgspec.msgpack.encode({"type": "streamer streams", "format": 1, "streams": streams})
    file = io.BytesIO(data)
    reader = read_export(file, "FILE", lambda _, blob: blob)
    assert next(reader) == StreamRecord("", b"")
    assert file.tell() < 100
    assert {record.name: record.data for record in reader} | {"": b""} == blobs
    for damaged in [data + b"\0", *(data[:size] for size in range(200))]:
        with pytest.raises(InputError, match="FILE"):
            read_records(damaged)
