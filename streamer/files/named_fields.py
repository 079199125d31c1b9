"""Check that the fields named in the settings exist in a file, and suggest similar names if not."""

from collections.abc import Collection, Iterable, Iterator

from streamer.config.settings import Settings
from streamer.config.stream import BUILT_IN_MODELS, StreamOptions
from streamer.core.envelope import Envelope
from streamer.core.errors import InputError
from streamer.core.field_names import has_field
from streamer.core.rejections import RejectedInputError
from streamer.core.suggestions import suggest_names
from streamer.files.chunks import TableChunk
from streamer.files.reader import Feed
lazy from streamer.parsers import Decoder

_MAX_FIELD_NAMES = 10_000


def check_names(
    options: StreamOptions, field_names: Collection[str], label: str, optional: Collection[str] = ()
) -> None:
    """Raise InputError if `options` names a field outside `field_names` of the file `label`.

    The fields of the options in `optional` may be absent.
    """
    names_by_flag = {
        f"--{option}": names
        for option, names in options.get_named_fields().items()
        if option not in optional
    }
    if options.model not in BUILT_IN_MODELS:
        model_fields = (*options.target, *(options.inputs or ()))
        names_by_flag = {f"--model {options.model}": model_fields, **names_by_flag}
    for flag, names in names_by_flag.items():
        for name in names:
            if not has_field(field_names, name):
                raise InputError(
                    f"{flag}: {label} has no field {name!r}. {suggest_names(name, field_names)}"
                )


class NamedFields:
    """Checks a table's header at once, and messages until each target has appeared in one."""

    def __init__(self, settings: Settings, optional: Collection[str] = ()) -> None:
        """The fields of the options in `optional` may be absent: a config serves many devices."""
        self._optional = optional
        self._settings = settings
        self._field_names: dict[str, None] = {}
        self._missing_targets = () if "target" in optional else settings.defaults.target
        self._decoder: Decoder | None = None

    def check_chunks(
        self, chunks: Iterable[TableChunk | list[Envelope]], feed: Feed
    ) -> Iterator[TableChunk | list[Envelope]]:
        """Yield the `chunks` of `feed`. Raise InputError once a name is known to be absent."""
        for index, chunk in enumerate(chunks):
            if not isinstance(chunk, TableChunk):
                self._find_targets(chunk)
            elif index == 0:
                options = self._settings.get_topic_options(feed.name)
                check_names(options, chunk.header, feed.label, self._optional)
            yield chunk
        if self._field_names:
            check_names(StreamOptions(target=self._missing_targets), self._field_names, feed.label)

    def _find_targets(self, envelopes: list[Envelope]) -> None:
        self._decoder = decoder = self._decoder or Decoder(self._settings.limits)
        for message in envelopes:
            if not self._missing_targets:
                return
            options = self._settings.get_topic_options(message.topic)
            try:
                records = decoder.decode(message.topic, message.payload, options, message.arrival)
            except RejectedInputError:
                continue
            for names, _, _ in records:
                if new_names := [name for name in names if name not in self._field_names]:
                    self._add_field_names(new_names)

    def _add_field_names(self, names: list[str]) -> None:
        missing = self._missing_targets
        self._missing_targets = tuple(name for name in missing if not has_field(names, name))
        if len(self._field_names) < _MAX_FIELD_NAMES:
            self._field_names.update(dict.fromkeys(names))
