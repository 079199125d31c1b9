"""The plant's readings as ZeroMQ messages."""

from collections.abc import Iterator
from itertools import count

import msgspec

from streamer.demo.plant import MALFORMED_MESSAGE_PERIOD, create_simulators

Message = tuple[bytes, bytes]


def generate_rounds() -> Iterator[list[Message]]:
    """Yield one message per machine for each step, plus a truncated one periodically."""
    plant = create_simulators()
    for number in count(1):
        messages = [(name.encode(), msgspec.json.encode(next(plant[name]))) for name in plant]
        if number % MALFORMED_MESSAGE_PERIOD == 0:
            messages.append((b"plant/pump", b'{"vibration": 4.'))
        yield messages
