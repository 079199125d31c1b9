"""When to read a socket, and when to retry after a failure."""

import asyncio
import random

MAX_BATCH_DELAY_SECONDS = 0.02
"""How long messages may accumulate, so that many share one read and one commit."""
_TIMER_RESOLUTION = 0.001


class AdaptivePollDelay:
    """The delay between reads: as long as allowed, but short enough not to block the sender."""

    def __init__(self) -> None:
        self._seconds = 0.0

    async def wait_before_read(self, is_congested: bool) -> None:
        """Sleep for the delay, which halves if `is_congested` and grows otherwise."""
        if is_congested:
            self._seconds /= 2
        else:
            self._seconds = min(self._seconds + _TIMER_RESOLUTION / 4, MAX_BATCH_DELAY_SECONDS)
        skip_sleep = is_congested or self._seconds < _TIMER_RESOLUTION
        await asyncio.sleep(0 if skip_sleep else self._seconds)


class Backoff:
    """Exponential backoff, with jitter so that many daemons do not reconnect at once."""

    INITIAL_SECONDS = 0.1
    MAX_SECONDS = 5.0

    def __init__(self) -> None:
        self.reset_delay()

    def reset_delay(self) -> None:
        """Return to the initial delay."""
        self._seconds = self.INITIAL_SECONDS

    async def wait_before_retry(self) -> None:
        """Sleep for the current delay, and double it."""
        await asyncio.sleep(self._seconds * random.uniform(0.5, 1))
        self._seconds = min(2 * self._seconds, self.MAX_SECONDS)


async def wait_until_readable(descriptor: int, timeout_seconds: float) -> None:
    """Return when `descriptor` is readable, or after `timeout_seconds`."""
    loop = asyncio.get_running_loop()
    wakeup = asyncio.Event()
    loop.add_reader(descriptor, wakeup.set)
    timer = loop.call_later(timeout_seconds, wakeup.set)
    try:
        await wakeup.wait()
    finally:
        timer.cancel()
        loop.remove_reader(descriptor)
