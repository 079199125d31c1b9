"""Numbers only: features, models, evaluation and the prequential step. No I/O.

`streamer` may use the names below, and those of `engine.audit`, `engine.jit` and `engine.limits`.
"""

lazy from engine.evaluation.best_baseline import RULE_BASELINES
lazy from engine.evaluation.metrics import PREDICTORS
lazy from engine.execution.batch import RowBatch, get_owners
lazy from engine.execution.binding import ColumnBinding, Input
lazy from engine.execution.case_buffer import (
    CASE_BUFFER,
    GAP,
    ISSUE,
    RESOLVE,
    allocate_row,
    append_case,
    has_capacity,
)
lazy from engine.execution.detail import get_model_detail
lazy from engine.execution.model import Model
lazy from engine.execution.outcome import (
    BEST_VERDICT_EVENT,
    BIAS_EVENT,
    BIAS_RECOVERY_EVENT,
    COLLAPSE_EVENT,
    DRIFT_EVENT,
    LEAK_EVENT,
    LOG_LOSS_EVENT,
    OUTCOME,
    ROLLBACK_EVENT,
    SATURATION_EVENT,
    SATURATION_RECOVERY_EVENT,
    VERDICT_EVENT,
)
lazy from engine.execution.single_case import BriefOutcome, SingleCase
lazy from engine.execution.snapshot import collect_metrics
lazy from engine.execution.stages import list_stages
lazy from engine.execution.warm_start import build_warm_started_model
lazy from engine.models.config import Horizon, ModelConfig
lazy from engine.models.dispatch import reads_trunk
lazy from engine.monitoring.monitor_set import FaultChange, MonitorSet
lazy from engine.monitoring.monitor_slots import (
    CLASS_MONITOR,
    NUMBER_MONITOR,
    NUMERIC_TARGET_MONITOR,
    apply_reading,
    apply_record,
    apply_series,
    read_peak_score,
    update_monitors,
    view_slots,
)
lazy from engine.state.field_table import FieldTable
lazy from engine.state.monitor_serialization import decode_monitors, encode_monitors
lazy from engine.state.schema_registry import get_state_schema, register_state_schema
lazy from engine.state.serialization import decode_field_table, encode_field_table

__all__ = [
    "BEST_VERDICT_EVENT",
    "BIAS_EVENT",
    "BIAS_RECOVERY_EVENT",
    "CASE_BUFFER",
    "CLASS_MONITOR",
    "COLLAPSE_EVENT",
    "DRIFT_EVENT",
    "GAP",
    "ISSUE",
    "LEAK_EVENT",
    "LOG_LOSS_EVENT",
    "NUMBER_MONITOR",
    "NUMERIC_TARGET_MONITOR",
    "OUTCOME",
    "PREDICTORS",
    "RESOLVE",
    "ROLLBACK_EVENT",
    "RULE_BASELINES",
    "SATURATION_EVENT",
    "SATURATION_RECOVERY_EVENT",
    "VERDICT_EVENT",
    "BriefOutcome",
    "ColumnBinding",
    "FaultChange",
    "FieldTable",
    "Horizon",
    "Input",
    "Model",
    "ModelConfig",
    "MonitorSet",
    "RowBatch",
    "SingleCase",
    "allocate_row",
    "append_case",
    "apply_reading",
    "apply_record",
    "apply_series",
    "build_warm_started_model",
    "collect_metrics",
    "decode_field_table",
    "decode_monitors",
    "encode_field_table",
    "encode_monitors",
    "get_model_detail",
    "get_owners",
    "get_state_schema",
    "has_capacity",
    "list_stages",
    "read_peak_score",
    "reads_trunk",
    "register_state_schema",
    "update_monitors",
    "view_slots",
]
