"""Poll a ZeroMQ socket without blocking the event loop."""

import time

import zmq

from streamer.connectors.polling import wait_until_readable


async def wait_for_event(socket: zmq.Socket[bytes], event: int, timeout_seconds: float) -> bool:
    """Return whether `socket` has `event`, POLLIN or POLLOUT, within `timeout_seconds`."""
    deadline = time.monotonic() + timeout_seconds
    while not socket.poll(0, event):
        if (remaining_seconds := deadline - time.monotonic()) <= 0:
            return False
        await wait_until_readable(socket.fileno(), remaining_seconds)
    return True
