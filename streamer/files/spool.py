"""Blocks that are buffered on disk, to look ahead in a pipe or to reverse a file."""

import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing

import msgspec
import structlog

from streamer.files.chunks import Block

_MAX_MEMORY_BYTES = 16 << 20


class Spool:
    """A queue of blocks that moves to disk when it exceeds _MAX_MEMORY_BYTES."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_MAX_MEMORY_BYTES)  # noqa: SIM115  (see close)
        self.extents: deque[tuple[int, int]] = deque()
        """The offset and size of each queued block."""

    def append_block(self, block: Block) -> None:
        data = msgspec.json.encode(block, enc_hook=list)
        self.extents.append((self._file.seek(0, 2), len(data)))
        self._file.write(data)

    def read_block(self, extent: tuple[int, int]) -> Block:
        offset, size = extent
        self._file.seek(offset)
        return msgspec.json.decode(self._file.read(size), type=Block)

    def close(self) -> None:
        self._file.close()


class Lookahead:
    """The blocks that `read_block` returns, with access to later ones before they are consumed."""

    def __init__(self, read_block: Callable[[], Block | None]) -> None:
        self._read_block = read_block
        self._spool = Spool()

    @property
    def has_buffered_blocks(self) -> bool:
        return bool(self._spool.extents)

    def read_block(self) -> Block | None:
        """Consume the next block. Return None at the end of the file."""
        if self._spool.extents:
            return self._spool.read_block(self._spool.extents.popleft())
        return self._read_block()

    def peek_blocks(self, current: Block) -> Iterator[Block]:
        """Yield `current`, then the later blocks, without consuming them."""
        yield current
        yield from map(self._spool.read_block, self._spool.extents)
        while block := self._read_block():
            self._spool.append_block(block)
            yield block

    def close(self) -> None:
        self._spool.close()


def reverse_blocks(blocks: Iterable[Block]) -> Iterator[Block]:
    """Yield the rows of `blocks` in reverse order."""
    structlog.get_logger().info("the newest row comes first, so the file is read backwards")
    with closing(Spool()) as spool:
        for block in blocks:
            spool.append_block(block)
        for block in map(spool.read_block, reversed(spool.extents)):
            columns = {name: cells[::-1] for name, cells in block.columns.items()}
            yield Block(columns, block.line_numbers[::-1])
