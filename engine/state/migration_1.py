"""From schema version 0 to 1: the evaluator is separated from the model, and fields renamed."""

from collections.abc import Mapping
from typing import Final


def _move_record(old: str, new: str, fields: Mapping[str, str]) -> dict[str, str]:
    """Move the record at the path `old` to `new`, and rename its `fields`."""
    return {old: new} | {f"{old}.{name}": f"{new}.{fields[name]}" for name in fields}


_SERIES: Final = {
    "guard": "outlier_filter",
    "guard.opening": "outlier_filter.initial_values",
    "guard.seen": "outlier_filter.initial_count",
    "guard.streak": "outlier_filter.run_length",
    "guard.suspicion": "outlier_filter.score",
    "guard.nearest_suspect": "outlier_filter.nearest_outlier",
    "held": "rejected_count",
    "reverted": "reversion_score",
    "levels": "level_count",
    "leap": "level_shift",
    "first_steps": "initial_steps",
    "steps": "step_count",
    "step": "mean_step",
    "activity": "change_fraction",
}
_DEVIATION: Final = {"gap": "distance", "size": "scale"}
_TREND: Final = {
    "block": "block_sum",
    "short": "short_mean",
    "middle": "medium_mean",
    "long": "long_mean",
    "jump.square": "jump_square.value",
    "short_gap.square": "short_square.value",
    "long_gap.square": "long_square.value",
}
_E_PROCESS: Final = {
    "unpaid": "excess_losses",
    "unpaid_squares": "excess_loss_squares",
    "turnover": "scale_sum",
}
_TRACKER: Final = {"stretch": "log_multiple", "unused": "unused_probability"}
_SLOT: Final = {
    "reading": "field.value",
    "category": "field.is_category",
    "series.ruler": "applied_bounds",
    **_move_record("series", "field.series", _SERIES),
    **_move_record("average", "field.deviation", _DEVIATION),
    **_move_record(
        "drift", "field.drift", {"last": "last_value", "seen": "count", "hold": "hold_blocks"}
    ),
    **_move_record("drift.level", "field.drift.level", _TREND),
    **_move_record("drift.spread", "field.drift.spread", _TREND),
    **_move_record(
        "collapse",
        "collapse",
        {
            "readings": "value_sums",
            "weights": "weight_sums",
            "scaled": "scaled_sums",
            "found": "is_detected",
            "reported": "is_reported",
        },
    ),
    **_move_record(
        "leak",
        "leak",
        {
            "reading": "last_value",
            "target": "last_target",
            "change": "last_change",
            "votes": "vote_count",
            "found": "is_detected",
            "reported": "is_reported",
        },
    ),
    **_move_record(
        "importance",
        "importance",
        {"lent": "permutation_count", "trials": "trial_count", "recent": "mean"},
    ),
}
_HISTORY: Final = {
    **_move_record("series", "series", _SERIES),
    "series.ruler": "applied_bounds",
    "horizon_change": "horizon_scale",
    "moved": "total_shift",
    "analogue_distance": "neighbor_scale",
    **_move_record("averages", "deviations", _DEVIATION),
    **_move_record(
        "analogues",
        "neighbors",
        {
            "seen": "count",
            "past": "levels",
            "near": "recent_distances",
            "usual": "mean_distances",
            "outcome": "future_change",
            "change": "last_change",
        },
    ),
    **_move_record(
        "profiles",
        "profiles",
        {
            "visits": "counts",
            "change": "changes",
            "level": "levels",
            "surprise": "residual",
            "usual_level": "expected_level",
            "distance": "distance_scale",
        },
    ),
}
_DRIFT: Final = {
    "seen": "count",
    "usual": "mean_error",
    "pooled": "pooled_error",
    "pooled_cases": "pooled_count",
    **_move_record(
        "rhythm",
        "hourly_profile",
        {
            "day_ends": "day_end",
            "today": "error_sums",
            "cases_today": "case_counts",
            "weight": "weights",
            "promised": "variance",
            "borne_out": "covariance",
            "trust": "slope",
        },
    ),
    **_move_record(
        "echo",
        "autocorrelation",
        {"last": "last_error", "seen": "count", "steps": "mean_step", "spread": "mean_deviation"},
    ),
    **_move_record(
        "sudden",
        "sudden",
        {
            "evidence": "cusum",
            "alarm": "threshold",
            "run_sum": "batch_sum",
            "run_mean": "batch_mean",
            "clustering": "long_run_variance",
            "runs": "batch_count",
        },
    ),
    **_move_record(
        "slow",
        "gradual",
        {"last": "last_level", "smooth": "mean_level", "best": "min_level", "evidence": "cusum"},
    ),
}

MOVED: Final[dict[str, str | None]] = {
    "core.plan.auto": None,
    "core.plan.parts": "core.plan.components",
    "core.unlearnable": "core.untrainable_count",
    "core.check_random": "core.diagnostics_random",
    "core.drawn": "learner.is_initialized",
    "core.shared_bounds": "learner.shared_bounds",
    "core.errors": "learner.output_errors",
    "core.cases": "evaluator.case_count",
    "core.last": "evaluator.baselines.last_value",
    "core.mean": "evaluator.baselines.mean",
    "core.decided_at": "evaluator.decided_at",
    "core.drift_events": "evaluator.drift_event_count",
    **_move_record(
        "core.clock",
        "core.clock",
        {
            "last": "last_time",
            "started": "is_started",
            "gaps": "intervals",
            "gaps_seen": "interval_count",
        },
    ),
    **_move_record(
        "core.health",
        "learner.monitor",
        {
            "patience": "dead_window_threshold",
            "gentle": "preserves_output",
            "unchanged": "unchanged_count",
            "cases": "case_count",
            "idle_loss": "baseline_loss",
            "dead": "dead_counts",
            "reinits": "reinitialization_count",
            "rollbacks": "rollback_count",
        },
    ),
    **_move_record(
        "core.scores",
        "evaluator.scores",
        {
            "scored": "count",
            "latest": "last_errors",
            "total": "error_sums",
            "recent": "recent_errors",
            "brier_cases": "brier_count",
            "class_cases": "class_counts",
            "class_hits": "correct_counts",
        },
    ),
    **_move_record(
        "core.verdicts",
        "evaluator.tests",
        {
            "standing": "verdict",
            "streaks": "autocovariance",
            "streaks.trace": "autocovariance.lag_sum",
            "rounds": "round_count",
            "cases": "case_count",
            "ties": "tie_count",
        },
    ),
    **_move_record("core.verdicts.for_model", "evaluator.tests.for_model", _E_PROCESS),
    **_move_record("core.verdicts.for_baseline", "evaluator.tests.for_baseline", _E_PROCESS),
    **_move_record("core.drift", "evaluator.drift", _DRIFT),
    **_move_record(
        "core.interval",
        "evaluator.interval",
        {
            "seen": "count",
            "usual": "mean_error",
            "least": "error_floor",
            "sizes": "recent_errors",
            "level_spread": "level_deviation",
            "hourly": "hourly_log_scales",
            "judged": "coverage_count",
        },
    ),
    **_move_record("core.interval.below", "evaluator.interval.lower", _TRACKER),
    **_move_record("core.interval.above", "evaluator.interval.upper", _TRACKER),
    **_move_record(
        "core.trace",
        "evaluator.trace",
        {
            "latest": "cases",
            "last_case": "last_cases",
            "doublings": "log2_block_size",
            "block": "block_index",
            "filled": "block_case_count",
        },
    ),
    **_move_record("core.classic", "classic_regressor", {"target": "target_bounds"}),
    **_move_record("slots", "slots", _SLOT),
    **_move_record("donors", "slot_reservoir", _SLOT),
    **_move_record("parked", "pending_forecasts", {"issued": "is_issued"}),
    **_move_record(
        "parked.basis",
        "pending_forecasts.interval_context",
        {"seen": "count", "size": "scale", "clues": "covariates"},
    ),
    "parked.trial": "pending_trials",
    "parked.origin": None,
    "parked.unit": "regressor_contexts.unit",
    "parked.members": "regressor_contexts.expert_predictions",
    "parked.run": "classifier_contexts.run_length",
    "parked.margin": "classifier_contexts.margin_bin",
    "parked_features": "pending_features",
    "parked_chances": "pending_probabilities",
    **_move_record(
        "nodes",
        "units",
        {
            "flat_windows": "saturated_windows",
            "redraws": "reinitialization_count",
            "dead": "is_dead",
        },
    ),
    **_move_record(
        "company",
        "auxiliary",
        {
            "answers": "predictions",
            "spread.cases": "spread.count",
            "spread.recent": "spread.mean",
            "shuffler": "reservoir",
            "shuffler.seen": "reservoir.count",
        },
    ),
    **_move_record(
        "forecaster.blend", "regressor.experts", {"usual_unit": "peak_unit", "behind": "regrets"}
    ),
    **_move_record(
        "forecaster.linear",
        "regressor.linear",
        {
            "updates": "update_count",
            "usual_error": "mean_error",
            "regret": "recent_regret",
            "usual_regret": "mean_regret",
        },
    ),
    **_move_record("forecaster.history", "regressor.history", _HISTORY),
    **_move_record(
        "classes",
        "class_history",
        {
            "last": "last_class",
            "earlier": "previous_class",
            "run": "run_length",
            "recent": "recent_frequencies",
            "daily_cases": "daily_counts",
            "daily": "daily_frequencies",
        },
    ),
    **_move_record(
        "classifier",
        "classifier",
        {"successors": "transitions", "departures": "switch_counts", "gains": "switch_gains"},
    ),
}
COPIED: Final = {
    "regressor.last_value": "evaluator.baselines.last_value",
    "evaluator.baselines.class_counts": "class_history.counts",
}
