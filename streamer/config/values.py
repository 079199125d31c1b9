"""Convert one setting, from a flag, a variable or TOML, to its declared type."""

from typing import Any

import msgspec
from msgspec import inspect

from streamer.config.horizons import parse_horizons
from streamer.core.errors import InputError
from streamer.core.suggestions import suggest_names

COMMA_SEPARATED = frozenset({"inputs", "shape", "columns", "future_inputs"})
"""Lists that are written as one comma-separated string everywhere. In a variable, every list is."""


def convert_setting(
    field: msgspec.structs.FieldInfo, value: Any, location: str, *, split: bool
) -> Any:
    """Convert `value` to the type of `field`, or raise an InputError that starts with `location`.

    With `split`, text for a list is split at its commas.
    """
    if field.name == "horizon":
        try:
            return parse_horizons(value)
        except ValueError as error:
            raise InputError(f"{location}: {error}") from None
    type_info = _unwrap_optional(inspect.type_info(field.type))
    if isinstance(type_info, inspect.VarTupleType):
        value = _convert_to_list(value, split=split or field.name in COMMA_SEPARATED)
        if isinstance(type_info.item_type, inspect.StrType):
            value = [str(item) if type(item) in (int, float) else item for item in value]
    try:
        return msgspec.convert(value, field.type, strict=False)
    except msgspec.ValidationError as error:
        if isinstance(type_info, inspect.LiteralType):
            choices = suggest_names(str(value), map(str, type_info.values))
            raise InputError(f"{location}: {value!r} is not a choice. {choices}") from None
        # An invalid value of a text setting is not shown: it may be a password.
        value_suffix = "" if isinstance(type_info, inspect.StrType) else f", not {value!r}"
        raise InputError(
            f"{location} must be {_describe_type(type_info, error)}{value_suffix}."
        ) from None


def _unwrap_optional(type_info: inspect.Type) -> inspect.Type:
    if isinstance(type_info, inspect.UnionType):
        type_info = next(part for part in type_info.types if not isinstance(part, inspect.NoneType))
    return type_info.type if isinstance(type_info, inspect.Metadata) else type_info


def _convert_to_list(value: Any, *, split: bool) -> list[Any]:
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, str) and split:
        return [part.strip() for part in value.split(",") if part.strip()]
    return [value]


def _describe_type(type_info: inspect.Type, error: msgspec.ValidationError) -> str:
    match type_info:
        case inspect.IntType() | inspect.FloatType():
            bounds = {
                "at least": type_info.ge,
                "above": type_info.gt,
                "at most": type_info.le,
                "below": type_info.lt,
            }
            limits = [
                f"{relation} {bound}" for relation, bound in bounds.items() if bound is not None
            ]
            noun = "a whole number" if isinstance(type_info, inspect.IntType) else "a number"
            return f"{noun} ({' and '.join(limits)})" if limits else noun
        case inspect.BoolType():
            return "true or false"
        case inspect.StrType(pattern=None, min_length=None, max_length=None):
            return "text in quotes"
        case inspect.VarTupleType():
            length_limit = (
                f" of at most {type_info.max_length} items" if type_info.max_length else ""
            )
            return f"a list{length_limit}, each item {_describe_type(type_info.item_type, error)}"
        case _:
            return f"valid ({error})"
