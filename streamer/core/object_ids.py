"""The ids under which a daemon appears in Home Assistant, and the topics that contain one."""

import hashlib
import re
import unicodedata
from typing import Literal

import msgspec

_MAX_SLUG_LENGTH = 100
"""Home Assistant allows 255 characters in an entity id."""
# Home Assistant appends a number to an entity id that is taken.
_OBJECT_ID_LEVEL = re.compile(
    r"(?:^|/)streamer_[a-z0-9_]*(?<=_)(?:forecast|problem|status|device)_[0-9a-f]{8}(?:_\d+)?(?:/|$)"
)


def build_object_id(
    kind: Literal["forecast", "problem", "status", "device"], name: str, *key: object
) -> str:
    """Return an id that is valid in a topic and in an entity id, and readable for most `name`s.

    Its hash of `key` separates names that differ only in the characters that it drops.

    >>> build_object_id("problem", "Küche/Temp #1", "key")[:-8]
    'streamer_kuche_temp_1_problem_'
    """
    letters = (c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c))
    words = re.findall(r"[a-z0-9]+", "".join(letters).lower()[:_MAX_SLUG_LENGTH])
    digest = hashlib.sha256(msgspec.json.encode(key)).hexdigest()[:8]
    return "_".join(("streamer", *words, kind, digest))


def has_object_id(topic: str) -> bool:
    """Return whether a level of `topic` is a result of `build_object_id`.

    That covers a daemon's own messages, and Home Assistant's Statestream copies of its sensors.
    """
    return _OBJECT_ID_LEVEL.search(topic) is not None
