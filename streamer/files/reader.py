"""Open a file of any kind that Streamer reads, and stream it in chunks."""

import csv
import gzip
import io
import json
import os
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import cast

import structlog

from streamer.core.envelope import Envelope
from streamer.core.errors import InputError
from streamer.files.chunks import BLOCK_ROWS, TableChunk, TableReader
from streamer.files.format import FileFormat, FileKind, TimeFormat
from streamer.files.inference.layout import SAMPLE_LINES, infer_layout
from streamer.files.inference.messages import (
    are_records_newest_first,
    infer_message_kind,
    infer_record_time,
    is_message_file,
)
from streamer.files.messages import (
    BYTE_PRESERVING_ERRORS,
    convert_record_times,
    read_messages,
    reverse_records,
)
from streamer.files.options import FileOptions
from streamer.files.table import Table
from streamer.files.text_table import TextTableReader
lazy from streamer.files.parquet import ParquetReader, open_parquet

MIN_TYPED_TEXT_BYTES = 1 << 19
"""A smaller text table is read cell by cell in less time than it takes to import Arrow."""
_UNSUPPORTED_FORMATS = {
    b"PK\x03\x04": "a workbook or a zip archive. Save the sheet as CSV, or unpack it",
    b"\xd0\xcf\x11\xe0": "an Excel workbook. Save the sheet as CSV",
    b"\xfd7zXZ": "compressed with xz. Unpack it, or pipe it in",
    b"BZh91AY": "compressed with bzip2. Unpack it, or pipe it in",
    b"\x28\xb5\x2f\xfd": "compressed with zstd. Unpack it, or pipe it in",
    b"SQLite format": "a database. Export a table as CSV",
}


def get_stream_name(path: str) -> str:
    """Return the name of the stream to which the rows or records of the file `path` belong."""
    stem = Path(path.removesuffix(".gz")).stem
    return "stdin" if path == "-" else stem.encode(errors="replace").decode()


class Feed:
    """An open file. It yields its chunks once: each a `TableChunk`, or each a list of envelopes."""

    def __init__(
        self, path: str, file: io.BufferedReader, options: FileOptions, live: bool
    ) -> None:
        self.label = "standard input" if path == "-" else path
        self.name = get_stream_name(path)
        self.file_format: FileFormat | None = None
        """The format under which the last chunk was read."""
        self._file = file
        # A row that is forwarded keeps its field names.
        self._options = replace(options, detects_time=False) if live else options
        self._is_live = live
        self._file_size = os.fstat(file.fileno()).st_size if file.seekable() else 0
        self._parquet_reader: ParquetReader | None = None

    def get_progress(self) -> float | None:
        """Return the fraction of the file that has been read, or None for a pipe."""
        if self._parquet_reader:
            return self._parquet_reader.get_progress()
        return self._file.tell() / self._file_size if self._file_size else None

    def __iter__(self) -> Iterator[TableChunk | list[Envelope]]:
        try:
            chunks = self._read_chunks()
            first = next(chunks, None)
            if first is None:
                raise InputError("it holds no rows of data.")
            if self.file_format and (
                unused := self._options.find_unused_options(self.file_format.kind)
            ):
                structlog.get_logger().warning(
                    "these options do not apply to this kind of file", options=", ".join(unused)
                )
            yield from chain([first], chunks)
        except InputError as error:
            raise InputError(f"{self.label}: {error}") from None
        except UnicodeError as error:
            raise InputError(
                f"{self.label} is not text in the expected encoding ({error}). Save it as UTF-8, "
                "or name its encoding: older Windows programs write --encoding cp1252."
            ) from None
        except (OSError, EOFError, zlib.error, csv.Error) as error:
            raise InputError(f"Cannot read {self.label}: {error}.") from None

    def _read_chunks(self) -> Iterator[TableChunk | list[Envelope]]:
        data = self._file
        if data.peek(2).startswith(b"\x1f\x8b"):
            data = io.BufferedReader(cast(io.RawIOBase, gzip.GzipFile(fileobj=data)))
        head = data.peek(4096)
        for magic, description in _UNSUPPORTED_FORMATS.items():
            if head.startswith(magic):
                raise InputError(f"it is {description}.")
        if head.startswith(b"PAR1\x15"):
            return self._read_parquet(data, is_seekable=data is self._file and data.seekable())
        encoding = self._options.encoding or json.detect_encoding(head)
        if is_message_file(head.decode(encoding, "ignore")):
            return self._read_messages(io.TextIOWrapper(data, encoding, BYTE_PRESERVING_ERRORS))
        return self._read_text_table(io.TextIOWrapper(data, encoding))

    def _read_parquet(self, data: io.BufferedReader, *, is_seekable: bool) -> Iterator[TableChunk]:
        with open_parquet(data, is_seekable=is_seekable) as reader:
            self._parquet_reader = reader
            yield from self._read_table(reader, FileFormat(kind=FileKind.PARQUET), True)

    def _read_text_table(self, text: io.TextIOWrapper) -> Iterator[TableChunk]:
        head = list(islice(text, SAMPLE_LINES + (self._options.header_line or 0)))
        if head:
            layout = infer_layout(head, self._options)
            file_format = FileFormat(kind=FileKind.TEXT_TABLE, layout=layout)
            # The size of a pipe is 0, so its rows never wait for a larger block to fill.
            is_large = self._file_size >= MIN_TYPED_TEXT_BYTES
            yield from self._read_table(TextTableReader(head, text, layout), file_format, is_large)

    def _read_table(
        self, reader: TableReader, file_format: FileFormat, allows_typed_blocks: bool
    ) -> Iterator[TableChunk]:
        use_typed_blocks = allows_typed_blocks and not self._is_live
        table = Table(reader, file_format, self._options, use_typed_blocks=use_typed_blocks)
        for rows in table:
            self.file_format = table.file_format
            yield rows

    def _read_messages(self, text: io.TextIOWrapper) -> Iterator[list[Envelope]]:
        kind, head = infer_message_kind(text)
        chunk_size = 1 if self._is_live and not self._file.seekable() else BLOCK_ROWS
        chunks = read_messages(chain(head, text), kind, self.name, chunk_size)
        if first := next(chunks, None):
            # `feed` forwards payloads unchanged.
            time = TimeFormat() if self._is_live else infer_record_time(first, self._options)
            first = convert_record_times(first, time)
            chunks = (convert_record_times(chunk, time) for chunk in chunks)
            is_reversed = are_records_newest_first(first, self.name, self._options.time)
            self.file_format = FileFormat(kind=kind)
            chunks = chain([first], chunks)
            yield from reverse_records(chunks, self.name) if is_reversed else chunks


@contextmanager
def open_feed(
    path: str | Path, options: FileOptions | None = None, *, live: bool = False
) -> Iterator[Feed]:
    """Open the table, JSON Lines or capture at `path`; `-` is standard input.

    What `options` does not give is inferred from the content. `live` is for a caller that forwards
    single rows: each line from a pipe is yielded on arrival, and no table is parsed to arrays.
    """
    with ExitStack() as stack:
        try:
            is_stdin = str(path) == "-"
            file = stack.enter_context(
                open(sys.stdin.fileno() if is_stdin else path, "rb", closefd=not is_stdin)
            )
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from None
        yield Feed(str(path), file, options or FileOptions(), live)
