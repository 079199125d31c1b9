"""The history of the state's schema, for loading older models by field name.

A path is an array's name followed by field names, such as `fields.series.bounds`. Adding or
reordering fields needs no entry. For any other change, append a `Migration`.
"""

from collections.abc import Mapping
from typing import Final, NamedTuple

from engine.state import migration_1


class Migration(NamedTuple):
    """The changes from one schema version to the next."""

    moved: Mapping[str, str | None]
    """The new path of each old path and of all below it, or None for a removal."""
    copied: Mapping[str, str] = frozendict()
    """New fields that start as a copy of another field, both by their new paths."""
    extended: tuple[str, ...] = ()
    """New paths of array-valued fields that gained elements at their end."""


OLD_REGRESSOR: Final = "old_regressor"
"""The path of the fields that only `engine.state.regressor_migration` can convert."""

MIGRATIONS: list[Migration] = [
    Migration(migration_1.MOVED, migration_1.COPIED),
    Migration({"slots.field": "fields", "slot_reservoir.field": "field_reservoir"}),
    Migration(
        {
            "evaluator.baselines": "observations.baselines",
            "evaluator.trace": "observations.trace",
            "evaluator.drift": "error_drift",
            "evaluator.best": "observations.rules",
            **{
                f"evaluator.best.{name}": f"evaluator.best.{name}"
                for name in ("rule", "mean_change", "regrets", "median_change")
            },
        },
        {"evaluator.best.period": "observations.rules.seasonal.period"},
    ),
    Migration(
        {
            "regressor": OLD_REGRESSOR,
            "regressor.last_value": "regressor_trunk.last_value",
            "regressor.history.series": "target_history.series",
            "regressor.history.applied_bounds": "target_history.applied_bounds",
            "regressor_contexts": None,
        }
    ),
]
"""Entry `n` leads from schema version `n` to `n + 1`. Format 1 is version 0."""
