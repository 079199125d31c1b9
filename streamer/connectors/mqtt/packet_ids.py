"""Count the messages that a broker dropped, from the gaps in its packet ids."""

from collections.abc import Sequence

from streamer.connectors.mqtt.messages import MAX_PACKET_ID

_MIN_CONSECUTIVE_COUNT = 50


class GapCounter:
    """Mosquitto numbers a message before it finds the client's queue full, and drops it.

    MQTT allows any numbering, so gaps count only on a connection whose ids began with a long
    consecutive run, and have never gone back.
    """

    def __init__(self) -> None:
        self._last_id: int | None = None
        self._id_count = 0
        self._is_sequential = True

    def count_missing(self, packet_ids: Sequence[int]) -> int:
        """Return how many ids were skipped before and among `packet_ids`, the next received."""
        if not packet_ids or not self._is_sequential:
            return 0
        last_id = packet_ids[0] - 1 if self._last_id is None else self._last_id
        previous_count, missing_count = self._id_count, 0
        self._last_id, self._id_count = packet_ids[-1], previous_count + len(packet_ids)
        if packet_ids[-1] - last_id == len(packet_ids):
            return 0
        for index, packet_id in enumerate(packet_ids, previous_count):
            gap, last_id = (packet_id - last_id - 1) % MAX_PACKET_ID, packet_id
            if gap and (index < _MIN_CONSECUTIVE_COUNT or gap > MAX_PACKET_ID // 2):
                self._is_sequential = False
                return 0
            missing_count += gap
        return missing_count
