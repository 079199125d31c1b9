"""The daemon's status, as reported by /readyz, /metrics and the page."""

import msgspec


class Health(msgspec.Struct, frozen=True, kw_only=True):
    ready: bool = False
    """The state is loaded, the store works and every source is listening."""
    problems: list[str] = []
    """Why it is not ready, a sentence for each cause."""
    notes: list[str] = []
    """Warnings that do not affect readiness, such as a source with no delivery guarantee."""
    sources: dict[str, bool] = {}
    """Whether each source is connected. Its name never holds credentials."""
    http_responses: dict[str, dict[int, int]] = {}
    """For each HTTP source, the number of its responses by status."""
    likely_losses: int = 0
    """Connections on which a broker likely dropped messages, or had lost the session."""
    likely_lost_messages: int = 0
    """Their size, where it can be counted or estimated."""
    store_ok: bool = True
    store_failures: int = 0
    queue_bytes: int = 0
    """Memory held by messages that have arrived and are not yet handled."""
    journal_bytes: int = 0
    """Size of the messages that a restart would replay."""
    consumer_lags: dict[str, int] = {}
    """For each Kafka partition that a worker owns, the records that it has not handled yet."""
    checkpoints: int = 0
    reloads: int = 0
    reload_ok: bool = True
    """False from a failed reload until one succeeds."""
    restart_required: bool = False
    """A reload found a changed setting that applies only after a restart."""
    deferred_streams: int = 0
    evicted_streams: int = 0
    model_memory_bytes: int = 0
    publish_up: bool | None = None
    """None without --publish."""
    published: int = 0
    publish_dropped: int = 0
