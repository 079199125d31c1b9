"""The audit procedure: split, scale, select a shape, score it, and run the checks."""

from dataclasses import dataclass, replace
from typing import Final

from engine.audit import checks
from engine.audit.capacity import (
    Shape,
    compute_iteration_budget,
    compute_weight_budget,
    generate_candidate_shapes,
)
from engine.audit.dataset import Table, build_dataset
from engine.audit.experiment import (
    Experiment,
    Runner,
    Trial,
    run_sequentially,
    search_shapes,
    select_search_rows,
)
from engine.audit.fitting import TrainingConfig
from engine.audit.information import MutualInformation, estimate_mutual_information
from engine.audit.scoring import Scorer, Scores
from engine.audit.significance import PermutationTestResult, run_permutation_test
from engine.audit.splits import split_walk_forward

DEFAULT_MEMBER_COUNT: Final = 5


@dataclass(frozen=True, kw_only=True)
class AuditConfig:
    """The options of one audit."""

    training_config: TrainingConfig
    horizon: int = 0
    seed: int = 0
    weights_per_row: float = 3.0
    iterations: int | None = None
    hidden: Shape | None = None
    """Hidden layer widths to audit. None searches for them."""
    members: tuple[Shape | None, ...] = (None,) * DEFAULT_MEMBER_COUNT
    """The hidden layer widths of each ensemble member. None means the selected shape."""
    leak_check: bool = True


@dataclass(frozen=True, kw_only=True)
class AuditResult:
    """The reference network's scores, and the results of the checks."""

    collapsed: dict[int, int]
    budget: int
    iterations: int
    epochs: int
    shapes: dict[Shape, float]
    """The search loss of each shape."""
    trial: Trial
    """The selected shape, scored on rows that the search did not use."""
    scorer: Scorer
    scores: Scores
    control: checks.ControlResult
    gate: PermutationTestResult
    leak: checks.LeakResult | None
    importance: list[float]
    ensemble: checks.EnsembleResult | None
    information: list[MutualInformation]

    @property
    def signal(self) -> bool:
        """Whether both baselines are beaten, both shuffle tests pass and no class is ignored."""
        return self.control.passed and self.gate.passed and self.scores.passed


def run_audit(table: Table, config: AuditConfig, runner: Runner = run_sequentially) -> AuditResult:
    """Audit `table` with the options in `config`. `runner` executes the training jobs."""
    dataset = build_dataset(table, config.horizon, differencing=config.training_config.is_auto)
    splits = split_walk_forward(len(dataset), config.horizon)
    row_count, input_count, output_count = len(splits[-1].fit_rows), *dataset.outer_widths
    budget = compute_weight_budget(input_count, output_count, row_count, config.weights_per_row)
    family = generate_candidate_shapes(input_count, output_count, budget)
    shapes = family if config.hidden is None else [(input_count, *config.hidden, output_count)]
    experiment = Experiment(
        config.training_config,
        config.iterations or compute_iteration_budget(row_count),
        config.seed,
        runner,
    )
    if config.iterations:
        experiment = replace(experiment, max_cases=None)

    losses = search_shapes(experiment, select_search_rows(experiment, dataset), shapes)
    search_losses = dict(zip(shapes, losses, strict=True))
    best_shape = min(shapes, key=search_losses.__getitem__)
    trial = experiment.run_trial("Folds", dataset, splits, best_shape)
    members = [
        best_shape if hidden is None else (input_count, *hidden, output_count)
        for hidden in config.members
    ]
    fit_rows, column_count = dataset.inputs[splits[-1].fit_rows], len(table.input_names)
    scorer = Scorer.build(table, dataset, splits)
    return AuditResult(
        collapsed=checks.find_collapsed_inputs(trial.fits[-1].scaler, fit_rows, column_count),
        budget=budget,
        iterations=experiment.iterations,
        epochs=experiment.compute_epoch_limit(len(dataset), [best_shape]),
        shapes=search_losses,
        trial=trial,
        scorer=scorer,
        scores=scorer.score_outputs(trial.compute_predictions()),
        control=checks.run_negative_control(experiment, trial),
        gate=run_permutation_test(experiment, dataset, shapes),
        leak=_check_leakage(experiment, table, config, family),
        importance=checks.compute_permutation_importance(experiment, trial),
        ensemble=checks.evaluate_ensemble(experiment, dataset, splits[-1], members)
        if members[1:]
        else None,
        information=estimate_mutual_information(
            dataset, experiment.create_generator("information")
        ),
    )


def _check_leakage(
    experiment: Experiment, table: Table, config: AuditConfig, shapes: list[Shape]
) -> checks.LeakResult | None:
    if not config.leak_check:
        return None
    dataset = build_dataset(table, config.horizon, differencing=False)
    return checks.measure_leakage(experiment, dataset, shapes)
