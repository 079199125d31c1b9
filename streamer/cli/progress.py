"""A progress bar for a file, shown only on a terminal."""

import sys
from collections.abc import Generator

lazy from rich import progress
lazy from rich.console import Console

from streamer.core.envelope import Envelope
from streamer.core.logs import escape_control_characters
from streamer.files.chunks import TableChunk
from streamer.files.reader import Feed


def track_progress(feed: Feed) -> Generator[TableChunk | list[Envelope]]:
    """Yield the chunks of `feed`. Close the generator to remove the bar early."""
    if not sys.stderr.isatty():
        yield from feed
        return
    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TextColumn("{task.fields[rows]:,} rows"),
        progress.TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task(escape_control_characters(feed.name), total=None, rows=0)
        row_count = 0
        for chunk in feed:
            yield chunk
            row_count += chunk.row_count if isinstance(chunk, TableChunk) else len(chunk)
            fraction = feed.get_progress()
            total = None if fraction is None else 1
            bar.update(task, total=total, completed=fraction or 0, rows=row_count)
