"""The live model's part of an audit: its search, its scores and the verdict."""

from collections import Counter
from dataclasses import dataclass
from typing import Final, get_args

import numpy as np
from msgspec.structs import replace

from engine import collect_metrics
from engine.audit import AuditResult, Runner, Scorer, Scores
from engine.jit import Floats
from engine.limits import FrontEndKind
from streamer.audit.live_run import LiveRun, run_live_models
from streamer.audit.loading import History
from streamer.config.stream import StreamOptions

MIN_SEARCH_ROWS: Final = 100
MIN_FRONT_END_ROWS: Final = 1000
"""A front end learns nothing useful in one pass over fewer rows."""
MAX_SEARCH_CASES: Final = 20_000
MIN_SHAPE_GAIN: Final = 0.005
MIN_FRONT_END_GAIN: Final = 0.03
"""A front end makes a case several times as slow, so it must lower the error by this fraction."""
MIN_SIGNAL_GAIN: Final = 0.05
"""The gain over each baseline at which the live model's scores alone show signal."""


@dataclass(frozen=True, kw_only=True)
class LiveResult:
    """The model that `--save` writes, with its prequential scores on the test rows."""

    run: LiveRun
    scores: Scores
    search: list[tuple[LiveRun, float]]
    """Each candidate with its MAE on rows before the test rows. Empty without a search."""
    importance: dict[str, float]
    """The recent error that permuting each input adds, as a mean over the targets."""
    errors_without_inputs: Floats | None
    """At horizon 0, those of a model that reads only the target's past."""
    shows_signal: bool


def audit_live_model(history: History, reference: AuditResult, runner: Runner) -> LiveResult:
    """Choose and score the live model of `history`, on the test rows of `reference`.

    `runner` executes the passes over the file.
    """
    scorer = reference.scorer
    candidates = _list_candidates(history.options, reference)
    options = candidates[0]
    search: list[tuple[LiveRun, float]] = []
    if len(candidates) > 1:
        options, search = _search_candidates(history, candidates, scorer, runner)
    # Measuring importance changes no prediction, but it would enlarge the saved model.
    jobs = [options, replace(options, importance=True)]
    if scorer.dataset.horizon == 0:  # The question is then what the inputs add to the past.
        jobs.append(replace(options, inputs=()))
    run, measured, *without_inputs = runner("Live", lambda job: run_live_models(history, job), jobs)
    scores = scorer.score_predictions(run.predictions[scorer.rows])
    errors_without_inputs = [
        scorer.compute_errors(other.predictions[scorer.rows], scorer.rows)
        for other in without_inputs
    ]
    has_gains = all(
        scorer.has_clear_gain(scores.errors, errors, MIN_SIGNAL_GAIN)
        for errors in (*scorer.baseline_errors.values(), *errors_without_inputs)
    )
    return LiveResult(
        run=run,
        scores=scores,
        search=search,
        importance=_collect_importance(measured),
        errors_without_inputs=next(iter(errors_without_inputs), None),
        shows_signal=has_gains and scores.passed,
    )


def _collect_importance(run: LiveRun) -> dict[str, float]:
    added: Counter[str] = Counter()
    for model, metrics in zip(
        run.models.values(), collect_metrics(run.models.values()), strict=True
    ):
        values = np.nan_to_num(metrics["importance"]) / len(run.models)
        added.update(dict(zip(model.inputs, values.tolist(), strict=False)))
    return dict(added.most_common())


def _list_candidates(given: StreamOptions, reference: AuditResult) -> list[StreamOptions]:
    """Return the options to try. The first is kept unless another is clearly better."""
    # The audit's optimizer settings are for batches and many epochs; use the daemon's defaults.
    base = replace(given, lr=None, momentum=None, weight_decay=None)
    row_count = given.front_end_rows or len(reference.trial.splits[-1].fit_rows)
    if given.front_end:
        return [replace(base, front_end_rows=row_count)]
    shapes = dict.fromkeys([reference.trial.fits[-1].shape, *reference.shapes])
    candidates = [replace(base, shape=shape[1:-1]) for shape in shapes]
    search_row_count = reference.scorer.rows[0] - 3 * reference.scorer.dataset.horizon
    if search_row_count < MIN_SEARCH_ROWS:
        return candidates[:1]
    if given.shape is None and given.model == "auto" and search_row_count >= MIN_FRONT_END_ROWS:
        kinds = get_args(FrontEndKind)
        candidates += [replace(base, front_end=kind, front_end_rows=row_count) for kind in kinds]
    return candidates


def _search_candidates(
    history: History, candidates: list[StreamOptions], scorer: Scorer, runner: Runner
) -> tuple[StreamOptions, list[tuple[LiveRun, float]]]:
    """Run each candidate on rows before the test rows, and compare them on the last third."""
    stop = int(scorer.rows[0]) - scorer.dataset.horizon
    count = MAX_SEARCH_CASES // len(history.table.target_names)
    count = min(stop, max(count, 4 * scorer.dataset.horizon))
    rows, scored = slice(stop - count, stop), np.arange(stop - count // 3, stop)
    runs = list(runner("Search", lambda job: run_live_models(history, job, rows), candidates))
    errors = [scorer.compute_errors(run.predictions[scored], scored) for run in runs]
    best = 0
    for index in range(1, len(runs)):
        min_gain = MIN_FRONT_END_GAIN if candidates[index].front_end else MIN_SHAPE_GAIN
        if scorer.has_clear_gain(errors[index], errors[best], min_gain):
            best = index
    return candidates[best], [(run, float(e.mean())) for run, e in zip(runs, errors, strict=True)]
