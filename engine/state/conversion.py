"""Copying stored arrays of any schema version into current ones, by field name."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any, Final, NamedTuple

import numpy as np
from numpy.typing import NDArray

from engine.state.migrations import MIGRATIONS, OLD_REGRESSOR

_OLD_REGRESSOR_PATHS: Final = (
    "layers.",
    "units.",
    "parameters",
    "signals",
    "pending_features",
    "covariance",
)
"""In a model that has `OLD_REGRESSOR`, these have other shapes now."""


def iterate_fields(
    arrays: Mapping[str, NDArray[Any]], prefix: str = ""
) -> Iterator[tuple[str, NDArray[Any]]]:
    """Yield the path, after `prefix`, and a view of each scalar-typed field of `arrays`."""
    for name, array in arrays.items():
        if array.dtype.names is None:
            yield prefix + name, array
        else:
            fields = {field: array[field] for field in array.dtype.names}
            yield from iterate_fields(fields, f"{prefix}{name}.")


class Destinations(NamedTuple):
    """The current paths of a stored field: none if it was removed, several if it was copied."""

    paths: tuple[str, ...]
    is_extended: bool


@lru_cache(maxsize=4096)
def migrate_path(path: str, version: int) -> Destinations:
    """Return where the field at `path` in schema `version` belongs in the current schema."""
    if version > len(MIGRATIONS):
        raise ValueError(
            f"the model has schema version {version}; this release reads up to {len(MIGRATIONS)}"
        )
    paths, is_extended = [path], False
    for migration in MIGRATIONS[version:]:
        paths = [new for old in paths if (new := _move_path(old, migration.moved))]
        paths += [copy for copy, source in migration.copied.items() if source in paths]
        is_extended |= not set(paths).isdisjoint(migration.extended)
    return Destinations(tuple(paths), is_extended)


def _move_path(path: str, moved: Mapping[str, str | None]) -> str | None:
    """Apply the entry of `moved` for the longest prefix of `path`."""
    prefix = path
    while prefix and prefix not in moved:
        prefix = prefix.rpartition(".")[0]
    new_prefix = moved.get(prefix, "")
    return None if new_prefix is None else new_prefix + path.removeprefix(prefix)


def convert_arrays(
    stored: Mapping[str, NDArray[Any]], version: int, current: Mapping[str, NDArray[Any]]
) -> dict[str, NDArray[Any]]:
    """Copy each field of `stored`, of schema `version`, into the fresh arrays `current`.

    Return, by path, the fields that are left for `migrate_regressor`.
    Raise ValueError for a stored field that has no counterpart of a compatible shape and dtype.
    """
    targets, withheld = dict(iterate_fields(current)), {}
    fields = [(path, field, *migrate_path(path, version)) for path, field in iterate_fields(stored)]
    has_old_regressor = any(
        len(field) and path.startswith(OLD_REGRESSOR)
        for _, field, paths, _ in fields
        for path in paths
    )
    prefixes = (OLD_REGRESSOR, *(_OLD_REGRESSOR_PATHS if has_old_regressor else ()))
    for stored_path, source, paths, is_extended in fields:
        for index, path in enumerate(paths):
            if path.startswith(prefixes):
                withheld[path] = source
                continue
            if (target := targets.pop(path, None)) is None:
                raise ValueError(f"the stored field {stored_path} is unknown to this release")
            # An array is empty in a model of a kind that does not use it.
            if len(target) > 0 and (len(source) > 0 or index == 0):
                _copy_field(stored_path, source, target, is_extended)
    return withheld if has_old_regressor else {}


def _copy_field(path: str, source: NDArray[Any], target: NDArray[Any], is_extended: bool) -> None:
    if is_extended and source.ndim == target.ndim:
        target = target[:, *map(slice, source.shape[1:])]
    if source.shape != target.shape or not np.can_cast(source.dtype, target.dtype, "same_kind"):
        raise ValueError(
            f"the stored field {path} is {source.dtype} {source.shape}; "
            f"expected {target.dtype} {target.shape}"
        )
    target[...] = source
