"""Offline audit of a table: shape search, held-out scores and checks. Start at `run_audit`.

`streamer` may use only the names below.
"""

lazy from engine.audit.capacity import Shape, count_weights
lazy from engine.audit.checks import LEAK_PERCENT
lazy from engine.audit.dataset import Table, count_warmup_rows
lazy from engine.audit.experiment import Runner, Trial
lazy from engine.audit.fitting import FitResult, Predictor, TrainingConfig
lazy from engine.audit.procedure import DEFAULT_MEMBER_COUNT, AuditConfig, AuditResult, run_audit
lazy from engine.audit.scoring import Scorer, Scores
lazy from engine.audit.splits import compute_min_rows
lazy from engine.audit.training import MIN_RECALL

__all__ = [
    "DEFAULT_MEMBER_COUNT",
    "LEAK_PERCENT",
    "MIN_RECALL",
    "AuditConfig",
    "AuditResult",
    "FitResult",
    "Predictor",
    "Runner",
    "Scorer",
    "Scores",
    "Shape",
    "Table",
    "TrainingConfig",
    "Trial",
    "compute_min_rows",
    "count_warmup_rows",
    "count_weights",
    "run_audit",
]
