"""Logs the progress of a compilation, which would otherwise look like a hang."""

import time
from typing import Final

import structlog

_INTERVAL_SECONDS: Final = 5


class CompilationLog:
    def __init__(self) -> None:
        self._function_count, self._next_time = 0, 0.0

    def __call__(self) -> None:
        """Count one more compiled function. A short compilation is not logged."""
        self._function_count, now = self._function_count + 1, time.monotonic()
        if now >= self._next_time:
            if self._next_time:
                message = "compiling the engine, which takes about a minute and is then cached"
                structlog.get_logger().info(message, functions=self._function_count)
            self._next_time = now + _INTERVAL_SECONDS
