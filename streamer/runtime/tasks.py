"""The background tasks of a daemon."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any


class TaskSet:
    """Unlike a TaskGroup, it cancels nothing when a task fails, so the daemon can stop in order."""

    def __init__(self, on_failure: Callable[[Exception], None]) -> None:
        """`on_failure` is called with the exception of each task that raises."""
        self._on_failure = on_failure
        self._tasks: set[asyncio.Task[None]] = set()

    def start_task(self, coroutine: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Run `coroutine` in a new task, and return the task."""
        task = asyncio.create_task(self._report_failure(coroutine))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        task.add_done_callback(lambda _: coroutine.close())  # It may never have started.
        return task

    async def _report_failure(self, coroutine: Coroutine[Any, Any, None]) -> None:
        try:
            await coroutine
        except Exception as error:
            self._on_failure(error)

    async def cancel_all(self) -> None:
        """Cancel every task, and wait until it has ended."""
        await cancel_tasks(*self._tasks)


async def cancel_tasks(*tasks: asyncio.Task[Any]) -> None:
    """Cancel `tasks`, and wait until they have ended."""
    for task in tasks:
        task.cancel()
    if tasks:
        await asyncio.wait(tasks)
