"""`--stream` and `--rename`: the names that a file's series and fields have on the live feed."""

import re
from collections.abc import Sequence
from typing import Final

from streamer.config.settings import Settings
from streamer.core.errors import InputError
from streamer.core.records import BARE_NAMES
from streamer.streams.origin import Origin

type Labels = dict[str, str]

_PLACEHOLDER: Final = re.compile(r"\{([^{}]+)\}")
_TOPIC_AND_SERIES: Final = re.compile(r"([^\[]+)\[(.+)\]", re.DOTALL)
_LABEL_SEPARATOR: Final = re.compile(r",(?=[^,=]+=)")
_LABEL_PREFIX: Final = re.compile(r"\A(?:metric|tags)\.")
_HOME_ASSISTANT_METADATA: Final = re.compile(r"(?:attributes|context)\..*|last_[a-z]+")


class StreamNaming:
    def __init__(self, template: str | None, renames: Sequence[str]) -> None:
        """`template` is the value of `--stream`, and each of `renames` is `OLD=NEW`."""
        self.template = template
        self.renames: dict[str, str] = {}
        for text in renames:
            old, separator, new = text.rpartition("=")
            if not (old and separator):
                raise InputError(f"--rename {text!r} is not of the form OLD=NEW.")
            if self.renames.setdefault(old, new) != new:
                raise InputError(f"--rename gives two names to {old!r}.")
        if template is not None and not template.strip():
            raise InputError("--stream needs a name.")
        texts = [template or "", *self.renames.values()]
        for text in texts:
            if re.search("[{}]", _PLACEHOLDER.sub("", text)):
                raise InputError(f"{text!r} has an unmatched brace. Write a field as {{FIELD}}.")
        self.label_names = tuple(dict.fromkeys(_PLACEHOLDER.findall("".join(texts))))
        """The fields and labels whose values the names hold."""

    def __bool__(self) -> bool:
        return bool(self.template or self.renames)

    def get_original_name(self, name: str) -> str:
        """Return the name in the file of the field that is renamed to `name`, or else `name`."""
        return next((old for old, new in self.renames.items() if new == name), name)

    def build_origin(self, default: Origin, labels: Labels, settings: Settings) -> Origin:
        """Return the origin of the series with `labels`. Raises KeyError for a missing label."""
        if self.template is None:
            return default
        name, source = _fill_template(self.template, labels), ""
        sources = [options.label for options in settings.sources]
        if len(sources) == 1:
            source = sources[0]
        elif sources:
            source = next((label for label in sources if name.startswith(f"{label}/")), "")
            if not source:
                raise InputError(
                    f"--stream: the settings have several sources, so {name!r} must start with "
                    f"the name of one, as in {f'{sources[0]}/{name}'!r}."
                )
            name = name.removeprefix(f"{source}/")
        match = _TOPIC_AND_SERIES.fullmatch(name)
        return Origin(source, *match.groups()) if match else Origin(source, name)

    def list_original_names(self, name: str, labels: Labels) -> tuple[str, ...]:
        """Return the names by which `--rename` can refer to the field `name`, the default last."""
        if name != "_value" or self.template is None:
            return (name,)
        is_pivoted = "_field" in labels and "_field" not in self.label_names
        return (name, labels["_field"]) if is_pivoted else (name, *BARE_NAMES)

    def rename_field(self, name: str, labels: Labels) -> str:
        """Return the new name of the field `name`, or an empty one if it is left out."""
        for original in (names := self.list_original_names(name, labels)):
            if original in self.renames:
                return _fill_template(self.renames[original], labels)
        is_metadata = "entity_id" in labels and _HOME_ASSISTANT_METADATA.fullmatch(name)
        return "" if is_metadata and self.template else names[-1]


def _fill_template(template: str, labels: Labels) -> str:
    return _PLACEHOLDER.sub(lambda match: labels[match[1]], template)


def parse_labels(series: str) -> Labels:
    """Return the labels of `series`, as a parser names it, and those that follow from them.

    >>> parse_labels("cpu,host=a")
    {'_measurement': 'cpu', 'host': 'a'}
    """
    labels = {}
    for part in filter(None, _LABEL_SEPARATOR.split(series)):
        name, separator, value = part.partition("=")
        labels[name if separator else "_measurement"] = value if separator else part
    return labels


def expand_labels(labels: Labels) -> Labels:
    """Return `labels`, with the shorter names and the parts by which users know them."""
    expanded = {_LABEL_PREFIX.sub("", name): value for name, value in labels.items()}
    if "=" in labels.get("tags", ""):  # InfluxQL's CSV has all tags in one cell.
        expanded |= parse_labels(labels["tags"])
    if "." in (entity_id := labels.get("entity_id") or labels.get("statistic_id", "")):
        expanded["domain"], _, expanded["object_id"] = entity_id.partition(".")
    return expanded | labels
