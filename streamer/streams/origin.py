"""Where a stream's records come from, and the name that follows from it."""

import msgspec


class Origin(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    source: str
    topic: str
    series: str = ""
    key_field: str | None = None
    key: str | None = None

    @property
    def stream_name(self) -> str:
        """`plant/kiln`, `rtl/events[id=77]` or `telegraf[cpu,host=a]`."""
        series = self.series
        if self.key is not None:
            series = f"{series}{',' * bool(series)}{self.key_field}={self.key}"
        return f"{self.topic}[{series}]" if series else self.topic
