"""Merge flags, `STREAMER_*` variables and a TOML file, in that order of precedence.

The keys are the fields of the settings' structs, so a new field needs no change here.
"""

import os
import re
import tomllib
import unicodedata
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
import structlog
from msgspec.structs import FieldInfo

from streamer.config.limits import Limits
from streamer.config.settings import DEFAULT_STATE, Settings
from streamer.config.source import SourceOptions
from streamer.config.stream import StreamOptions
from streamer.config.subscriptions import subscribe_to_joins
from streamer.config.values import convert_setting
from streamer.core.errors import InputError
from streamer.core.suggestions import find_similar_names, suggest_names
from streamer.core.topics import check_filter

Fields = dict[str, FieldInfo]
Values = dict[str, Any]

PREFIX = "STREAMER_"
TABLES = ("topics", "sources", "limits")


def _get_fields(struct: type[msgspec.Struct], excluded: tuple[str, ...] = ()) -> Fields:
    return {
        field.name: field for field in msgspec.structs.fields(struct) if field.name not in excluded
    }


class _RepeatedPrediction(msgspec.Struct):
    prediction: tuple[str, ...] = ()


STREAM_KEYS = _get_fields(StreamOptions, ("other_predictions",)) | _get_fields(_RepeatedPrediction)
SOURCE_KEYS = _get_fields(SourceOptions)
LIMIT_KEYS = _get_fields(Limits)
SERVICE_KEYS = _get_fields(Settings, excluded=("defaults", "permitted_challengers", *TABLES))
SHARED_SOURCE_KEYS = _get_fields(SourceOptions, excluded=("url", "name"))
TOP_KEYS = STREAM_KEYS | SHARED_SOURCE_KEYS | SERVICE_KEYS | {"source": SOURCE_KEYS["url"]}


def load_settings(
    config_path: str | Path | None,
    flags: Mapping[str, Any],
    environ: Mapping[str, str] = os.environ,
) -> Settings:
    """Return the settings from `flags`, the variables in `environ`, and the file `config_path`.

    `flags` has the top-level keys of the file, with `source` for a URL; None and () mean "not
    given". Such a URL replaces the file's sources. The options of a saved model are not applied:
    `open_saved_models` does that.
    """
    path = config_path or environ.get(f"{PREFIX}CONFIG")
    document = _read_toml(Path(path)) if path else {}
    topics, sources, limits = (document.pop(name, None) for name in TABLES)
    file_values = _parse_table(document, TOP_KEYS, f"{path}", other_keys=TABLES)
    overrides = _parse_environ(environ, TOP_KEYS, PREFIX) | _parse_flags(flags)
    _warn_of_misspelled_variables(environ)
    limit_values = _parse_table(limits or {}, LIMIT_KEYS, f"{path}: [limits]")
    limit_values |= _parse_environ(environ, LIMIT_KEYS, f"{PREFIX}LIMITS_")
    settings = _build_struct(
        Settings,
        file_values
        | overrides
        | {
            "defaults": _build_struct(StreamOptions, file_values | overrides),
            "topics": _build_topics(topics or {}, file_values, overrides, f"{path}"),
            "sources": _build_sources(sources or [], file_values, overrides, f"{path}"),
            "limits": _build_struct(Limits, limit_values),
        },
    )
    return subscribe_to_joins(settings)


def load_daemon_settings(config_path: str | Path | None, flags: Mapping[str, Any]) -> Settings:
    """Return `load_settings` of `config_path` and `flags`, with the default state directory."""
    settings = load_settings(config_path, flags)
    return msgspec.structs.replace(settings, state=settings.state or DEFAULT_STATE)


def _read_toml(path: Path) -> Values:
    try:
        text = path.read_text(encoding="utf-8-sig")
        return tomllib.loads(text)
    except OSError as error:
        raise InputError(f"Cannot read the config {path}: {error.strerror}.") from None
    except UnicodeError:
        raise InputError(f"{path} is not valid TOML: save it as UTF-8.") from None
    except ValueError as error:
        invalid_character = re.search("[\u00a0\u200b\u2018\u2019\u201c\u201d]", text)
        hint = (
            f" It holds a {unicodedata.name(invalid_character[0]).lower()}."
            if invalid_character
            else ""
        )
        raise InputError(f"{path} is not valid TOML: {error}.{hint}") from None


def _parse_table(
    table: Any, fields: Fields, location: str, other_keys: tuple[str, ...] = ()
) -> Values:
    if not isinstance(table, dict):
        raise InputError(f"{location} must be a table of keys and values.")
    values = {}
    for written_key, value in table.items():
        key = written_key.replace("-", "_")
        if key in fields:
            values[key] = convert_setting(
                fields[key], value, f"{location}: {written_key}", split=False
            )
        elif key in TOP_KEYS:
            raise InputError(
                f"{location}: {written_key!r} belongs at the top, above the first table."
            )
        elif key in LIMIT_KEYS:
            raise InputError(f"{location}: {written_key!r} belongs under [limits].")
        else:
            hint = suggest_names(key, [*fields, *other_keys])
            raise InputError(f"{location}: unknown key {written_key!r}. {hint}")
    return values


def _parse_environ(environ: Mapping[str, str], fields: Fields, prefix: str) -> Values:
    """An empty variable counts as unset, except that an empty STREAMER_INPUTS means none."""
    names = {key: prefix + key.upper() for key in fields}
    return {
        key: convert_setting(fields[key], environ[name], name, split=True)
        for key, name in names.items()
        if name in environ and (environ[name] or key == "inputs")
    }


def _parse_flags(flags: Mapping[str, Any]) -> Values:
    for key in flags.keys() - TOP_KEYS.keys():
        raise InputError(f"There is no option {key!r}. {suggest_names(key, TOP_KEYS)}")
    return {
        key: convert_setting(TOP_KEYS[key], value, f"--{key.replace('_', '-')}", split=False)
        for key, value in flags.items()
        if value is not None and value != ()
    }


def _warn_of_misspelled_variables(environ: Mapping[str, str]) -> None:
    """Warn only of names similar to a known one: Kubernetes sets STREAMER_PORT and others."""
    known_names = [
        key.upper() for key in [*TOP_KEYS, *(f"limits_{key}" for key in LIMIT_KEYS), "config"]
    ]
    for name in environ:
        key = name.removeprefix(PREFIX)
        if (
            key != name
            and key not in known_names
            and (similar := find_similar_names(key, known_names, cutoff=0.8))
        ):
            structlog.get_logger().warning("unknown variable", name=name, near=PREFIX + similar[0])


def _build_topics(
    tables: Any, file_values: Values, overrides: Values, path: str
) -> tuple[tuple[str, StreamOptions], ...]:
    if not isinstance(tables, dict):
        raise InputError(
            f'{path}: topics holds tables such as [topics."tele/+/SENSOR"]. '
            "To choose what to subscribe to, use topic."
        )
    topics = []
    for pattern, table in tables.items():
        location = f'{path}: [topics."{pattern}"]'
        _check_pattern(pattern, location)
        table_values = _parse_table(table, STREAM_KEYS, location)
        topics.append(
            (
                pattern,
                _build_struct(
                    StreamOptions, file_values | table_values | overrides, f"{location}: "
                ),
            )
        )
    return tuple(topics)


def _check_pattern(pattern: str, location: str) -> None:
    try:
        check_filter(pattern or "#")  # An empty pattern is valid here, and matches an empty topic.
    except InputError as error:
        raise InputError(f"{location}: {error}") from None


def _build_sources(
    tables: Any, file_values: Values, overrides: Values, path: str
) -> tuple[SourceOptions, ...]:
    if not isinstance(tables, list):
        raise InputError(f"{path}: write each source under its own [[sources]] heading.")
    source_tables = [{"url": file_values["source"]}] if "source" in file_values else []
    for number, table in enumerate(tables, 1):
        location = f"{path}: source {number}"
        source_tables.append(
            _parse_table({"url": table} if isinstance(table, str) else table, SOURCE_KEYS, location)
        )
        if "url" not in source_tables[-1]:
            raise InputError(f"{location} has no url.")
    if url := overrides.get("source"):
        source_tables = [
            table_values for table_values in source_tables if table_values["url"] == url
        ] or [{"url": url}]
    return tuple(
        _build_struct(SourceOptions, file_values | table_values | overrides)
        for table_values in source_tables
    )


def _build_struct[Struct: msgspec.Struct](
    struct: type[Struct], values: Values, location: str = ""
) -> Struct:
    """Build `struct` from those `values` that are its fields. `location` prefixes an error."""
    if "prediction" in values:
        champion, *others = values["prediction"] or [None]
        values = values | {"prediction": champion, "other_predictions": tuple(others)}
    try:
        return struct(**{key: values[key] for key in struct.__struct_fields__ if key in values})
    except (ValueError, InputError) as error:
        raise InputError(f"{location}{error}") from None
