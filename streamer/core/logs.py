"""Logs go to standard error: readable on a terminal, one JSON object a line elsewhere."""

import logging
import os
import sys
from collections.abc import Collection
from contextlib import suppress

import structlog
from structlog.typing import EventDict, Processor, WrappedLogger

from streamer.core.errors import InputError
from streamer.core.suggestions import suggest_names

LEVELS = ("debug", "info", "warning", "error")


def escape_control_characters(text: str) -> str:
    """Return `text` with its control characters escaped, so that a terminal shows them."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


class _StandardError:
    """Drops a line that it cannot write: a full disk or closed pipe must not stop the process."""

    def write_line(self, line: str) -> None:
        with suppress(OSError):
            # Looked up for each line, because a progress bar redirects it while it shows.
            sys.stderr.write(line + "\n")
            sys.stderr.flush()

    msg = debug = info = warning = error = critical = exception = write_line


def configure_logs(summarised: Collection[str] = ()) -> None:
    """Send our logs, and the libraries' warnings, to standard error in one format.

    On a terminal, the events in `summarised` are dropped, unless STREAMER_LOG_LEVEL is set.
    """
    level = os.environ.get("STREAMER_LOG_LEVEL", "info").lower()
    if level not in LEVELS:
        raise InputError(f"STREAMER_LOG_LEVEL: no level {level!r}. {suggest_names(level, LEVELS)}")
    annotators: list[Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso", utc=True),
    ]
    renderers = _build_renderers()

    def drop_summarized(_logger: WrappedLogger, _level: str, entry: EventDict) -> EventDict:
        if entry["event"] in summarised:
            raise structlog.DropEvent
        return entry

    drops_events = sys.stderr.isatty() and "STREAMER_LOG_LEVEL" not in os.environ
    structlog.configure(
        processors=[drop_summarized] * drops_events + annotators + renderers,
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: _StandardError(),
    )
    handler = logging.StreamHandler()
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=[*annotators, structlog.stdlib.add_logger_name],
            processors=[structlog.stdlib.ProcessorFormatter.remove_processors_meta, *renderers],
        )
    )
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)


def _build_renderers() -> list[Processor]:
    if not sys.stderr.isatty():
        return [structlog.processors.format_exc_info, structlog.processors.JSONRenderer()]
    console = structlog.dev.ConsoleRenderer(
        colors="NO_COLOR" not in os.environ,
        sort_keys=False,
        # The default shows local variables, which may hold a password or a payload.
        exception_formatter=structlog.dev.plain_traceback,
    )
    return [_escape_entry, console]


def _escape_entry(_logger: WrappedLogger, _level: str, entry: EventDict) -> EventDict:
    return {
        key: escape_control_characters(value) if isinstance(value, str) else value
        for key, value in entry.items()
    }
