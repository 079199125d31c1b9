"""Runs the audit's jobs in a thread pool, with a progress bar. Each job has a fixed seed."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from engine.audit import Runner


@contextmanager
def open_parallel_runner() -> Iterator[Runner]:
    """Yield a runner that uses up to 8 threads and shows progress on a terminal."""
    bar = Progress(
        TextColumn("{task.description:<9}"),
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        disable=not sys.stderr.isatty(),
    )
    task = bar.add_task("Starting", total=None)

    def run_jobs[Job, Result](
        stage: str, function: Callable[[Job], Result], jobs: Sequence[Job]
    ) -> Iterator[Result]:
        # Add one step for the work after the jobs: a completed bar stops its elapsed time.
        bar.update(task, description=stage, total=len(jobs) + 1, completed=0)
        for result in pool.map(function, jobs):
            bar.advance(task)
            yield result

    with bar, ThreadPoolExecutor(min(8, os.process_cpu_count() or 1)) as pool:
        yield run_jobs
