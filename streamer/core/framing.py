"""ZeroMQ messages of one frame, whose topic is a prefix of the payload."""

import re
from collections.abc import Iterable, Iterator
from operator import itemgetter
from typing import Any

# It always matches, and the group is None if the frame has no topic.
_match_prefix: Any = re.compile(
    rb"""(?:
    (?! \d{4}-\d\d-\d\d | [\x80-\xbf\xdc-\xdf] )  # a CSV line's date, or MessagePack
    (?! \xef\xbb\xbf )  # a byte order mark
    ( [^\x00-\x20{\[",;]{1,1024}+ )
    (?: (?= [{\[] ) | \s++ (?= [^\0] ) (?! [^\s=,{\["]++ = ) )  # not `measurement field=1`
    )?""",
    re.VERBOSE,
).match


def split_topic(topic: str, frame: bytes) -> tuple[str, bytes]:
    """Return the topic and payload of `frame`. Without a prefix, they are `topic` and `frame`.

    >>> split_topic("default", b"room1 21.5")
    ('room1', b'21.5')
    >>> split_topic("default", b'{"p":1}')
    ('default', b'{"p":1}')
    """
    match = _match_prefix(frame)
    return decode_topic_prefix(match[1]) or topic, frame[match.end() :]


def find_topic_prefixes(frames: Iterable[bytes]) -> Iterator[bytes | None]:
    """Return the undecoded prefix of each of `frames`, or None, without running bytecode."""
    return map(itemgetter(1), map(_match_prefix, frames))


def decode_topic_prefix(prefix: bytes | None) -> str:
    """Return the topic that `prefix` names. It is empty if there is none."""
    return prefix.rstrip(b":|").decode(errors="replace") if prefix else ""
