"""The model card as JSON data, from which the terminal and HTML forms are rendered."""

from typing import Any, Final

import msgspec
import numpy as np

from engine import list_stages
from engine.audit import AuditConfig, AuditResult, FitResult, Scores, count_weights
from streamer.audit.live_audit import LiveResult
from streamer.audit.live_run import LiveRun
from streamer.audit.loading import History

type Card = dict[str, Any]
TRACED_ROWS: Final = 250
_SCHEDULER_FIELDS: Final = {
    "passes": "epochs",
    "best_pass": "best_epoch",
    "restores": "restore_count",
    "boosts": "boost_count",
}
"""The scheduler field for each card key."""


def build_card(
    history: History, config: AuditConfig, result: AuditResult, live: LiveResult
) -> Card:
    """Return the card for the audit of `history` with `config` that gave `result` and `live`.

    The scores at its top level are the live model's.
    """
    table, trial, scores = history.table, result.trial, live.scores
    names, last_fit = trial.dataset.input_names, trial.fits[-1]
    signal, live_model = result.signal or live.shows_signal, _summarize_live_model(live)
    is_unconfirmed = scores.best.beaten and not (signal and scores.passed)
    ranked = sorted(zip(names, result.importance, strict=True), key=lambda pair: -pair[1])
    gaps = zip(table.input_names, np.isnan(table.inputs).sum(axis=0), strict=True)
    card = {
        "signal": signal,
        "verdict_vs_best": "undecided" if is_unconfirmed else scores.best.verdict,
        "best_baseline": result.scorer.best_baseline,
        "collapsed": [names[column] for column in result.collapsed],
        "collapsed_onto": {names[later]: names[first] for later, first in result.collapsed.items()},
        "stream": history.stream.name,
        "targets": table.target_names,
        "inputs": names,
        "labels": table.labels or None,
        "rows": len(table.targets),
        "constant": bool((table.targets == table.targets[0]).all()),
        "rows_without_target": history.targetless_row_count,
        "input_gaps": {name: int(count) for name, count in gaps if count},
        "unused": history.unused,
        "rejected": history.rejected,
        "notices": history.notices,
        "horizon": config.horizon,
        "model": config.training_config.model,
        "output": "sigmoid" if config.training_config.sigmoid_output else "linear",
        "shared_scale": config.training_config.shared_scale,
        "predicts_change": trial.dataset.predicts_change,
        "seed": config.seed,
        "budget": result.budget,
        "iterations": result.iterations,
        "passes": result.epochs,
        "shapes": [
            {"shape": shape, "weights": count_weights(shape), "loss": loss}
            for shape, loss in result.shapes.items()
        ],
        "shape": (last_fit.shape[0], *live_model["hidden"], last_fit.shape[-1]),
        "front_end": live.run.options.front_end,
        "scored": len(scores.errors),
        "baseline_mae": scores.no_change.mae,
        "mean_mae": scores.mean.mae,
        **_summarize_scores(result, scores),
        "live": live_model,
        "reference": {"signal": result.signal, "shape": last_fit.shape}
        | _summarize_scores(result, result.scores),
        "control": result.control,
        "gate": result.gate,
        "leak_gap_percent": result.leak and result.leak.gap_percent,
        "leak": result.leak,
        "importance": dict(ranked),
        "ensemble": result.ensemble,
        "information": dict(zip(names, result.information, strict=True)),
        "training": _summarize_training(last_fit),
    }
    json_card: Card = msgspec.json.decode(msgspec.json.encode(card))
    return json_card


def _summarize_scores(result: AuditResult, scores: Scores) -> Card:
    table, errors, first_row = result.scorer.table, scores.errors, result.trial.rows[0]
    traced_rows = result.scorer.rows[-TRACED_ROWS:]
    trace = {
        "case": traced_rows,
        "actual": table.targets[traced_rows, 0],
        "prediction": scores.predictions[-TRACED_ROWS:, 0],
    }
    return {
        "mae": float(errors.mean()),
        "mae_by_target": dict(zip(table.target_names, errors.mean(axis=0).tolist(), strict=True)),
        "baselines": {"no_change": scores.no_change, "mean": scores.mean, "best": scores.best},
        "folds": [
            {
                "train_rows": len(split.fit_rows),
                "test_rows": len(split.test),
                "mae": float(errors[split.test - first_row].mean()),
            }
            for split in result.trial.splits
        ],
        "classes": dict(zip(table.labels, scores.recalls, strict=True)),
        "ignored_classes": [table.labels[code] for code in scores.ignored_classes],
        "trace": {
            name: (values.astype(int) if table.labels else values).tolist()
            for name, values in trace.items()
        },
    }


def _summarize_live_model(live: LiveResult) -> Card:
    without_inputs = live.errors_without_inputs
    return _describe_network(live.run) | {
        "signal": live.shows_signal,
        "front_end_rows": live.run.options.front_end_rows,
        "mae_without_inputs": None if without_inputs is None else float(without_inputs.mean()),
        "importance": live.importance,
        "search": [
            {key: _describe_network(run)[key] for key in ("front_end", "hidden")} | {"mae": mae}
            for run, mae in live.search
        ],
    }


def _describe_network(run: LiveRun) -> Card:
    """Return the stages of the first target's model. Those of other targets have the same kinds."""
    stages = list_stages(next(iter(run.models.values())))
    hidden = [stage["width"] for stage in stages if stage["name"].isdigit()]
    return {"front_end": run.options.front_end, "hidden": hidden, "stages": stages}


def _summarize_training(fit: FitResult) -> dict[str, Any]:
    counts = {key: int(fit.scheduler[field]) for key, field in _SCHEDULER_FIELDS.items()}
    ratios = fit.network.layers["update_ratio"].tolist()
    return counts | {"update_ratios": ratios, "validation_loss": fit.loss_curve.tolist()}
