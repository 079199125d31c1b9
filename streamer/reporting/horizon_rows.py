"""The overview's one row for a target that has several horizons."""

from itertools import pairwise
from typing import Any, Final

import numpy as np

from streamer.reporting.conditions import get_rank
from streamer.reporting.snapshot import ModelsSnapshot

_VERDICT_RANKS: Final = {"worse": 0, "undecided": 1, "better": 2}


def merge_horizon_rows(rows: list[dict[str, Any]], models: ModelsSnapshot) -> list[dict[str, Any]]:
    """Return one of `rows` for each target in `models`: that of its horizon with the worst verdict.

    So a short horizon that does well cannot hide a long one that does not.
    """
    if not models.has_several_horizons.any():
        return rows
    merged = []
    for start, end in pairwise([*np.flatnonzero(models.horizon_indices == 0).tolist(), len(rows)]):
        index = min(range(start, end), key=lambda index: _rank_row(rows[index]))
        row, siblings = rows[index], rows[start:end]
        if len(siblings) > 1:
            row = row | {
                "horizon": models.horizons[index],
                "horizon_count": len(siblings),
                "better_count": sum(other["verdict_vs_best"] == "better" for other in siblings),
                "concerns": sorted(
                    {c for other in siblings for c in other["concerns"]}, key=get_rank
                ),
                "drift_events": siblings[0]["drift_events"],  # Only the first is monitored.
            }
        merged.append(row)
    return merged


def _rank_row(row: dict[str, Any]) -> tuple[int, int]:
    return _VERDICT_RANKS[row["verdict_vs_best"]], _VERDICT_RANKS[row["verdict"]]
