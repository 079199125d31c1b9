"""Training and scoring of network shapes on held-out rows, and the shape search."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Final, Protocol, Self

import numpy as np

from engine.audit.capacity import MIN_EPOCHS, Shape, compute_case_budget
from engine.audit.dataset import SupervisedDataset
from engine.audit.fitting import FitResult, TrainingConfig, create_trainer
from engine.audit.splits import Split, compute_fold_starts, split_walk_forward, subsample_indices
from engine.jit.decorators import Floats, Integers

SEARCH_ROWS: Final = 4000
MAX_CASES: Final = 600_000
"""Maximum of rows times epochs, for each network."""


class Runner(Protocol):
    """Runs the independent jobs of a stage, possibly in parallel, and yields results in order."""

    def __call__[Job, Result](
        self, stage: str, function: Callable[[Job], Result], jobs: Sequence[Job]
    ) -> Iterable[Result]: ...


def run_sequentially[Job, Result](
    stage: str, function: Callable[[Job], Result], jobs: Sequence[Job]
) -> Iterable[Result]:
    """Apply `function` to `jobs` in order on this thread. `stage` is unused."""
    return map(function, jobs)


@dataclass(frozen=True)
class Trial:
    """One shape, trained on each split and scored on that split's test rows."""

    dataset: SupervisedDataset
    splits: list[Split]
    fits: list[FitResult]

    @property
    def rows(self) -> Integers:
        """The indices of the test rows of all splits."""
        return np.concatenate([split.test for split in self.splits])

    def compute_predictions(self) -> Floats:
        """Return the predictions for `rows`, in the targets' units."""
        folds = zip(self.fits, self.splits, strict=True)
        outputs = np.vstack([fit.predict(self.dataset.inputs[split.test]) for fit, split in folds])
        return outputs + self.dataset.origin[self.rows]

    def compute_errors(self) -> Floats:
        """Return the absolute errors for `rows`, by row and target."""
        return self.dataset.compute_errors(self.compute_predictions(), self.rows)

    def compute_loss(self) -> float:
        """Return the mean test loss of the folds. It ranks networks; the card reports MAE."""
        inputs, targets = self.dataset.inputs, self.dataset.targets
        folds = zip(self.fits, (split.test for split in self.splits), strict=True)
        return float(
            np.mean([fit.compute_loss(inputs[rows], targets[rows]) for fit, rows in folds])
        )


@dataclass(frozen=True)
class Experiment:
    """The settings shared by all trials of one audit."""

    training_config: TrainingConfig
    iterations: int
    seed: int
    runner: Runner = run_sequentially
    max_cases: int | None = MAX_CASES

    def compute_epoch_limit(self, row_count: int, shapes: list[Shape]) -> int:
        """Return the epoch limit for training `shapes` on a dataset of `row_count` rows.

        It depends on the whole dataset's size, so that every split gets the same limit.
        """
        if self.max_cases is None:
            return self.iterations
        budgeted_epochs = compute_case_budget(self.max_cases, shapes) // row_count
        return min(self.iterations, max(MIN_EPOCHS, budgeted_epochs))

    def reduce_for_search(self) -> Self:
        """Return a copy with a quarter of the case budget, which suffices to rank shapes."""
        return replace(self, max_cases=self.max_cases and self.max_cases // 4)

    def create_generator(self, purpose: str) -> np.random.Generator:
        """Return a generator seeded by `purpose`, so that skipping one check changes no other."""
        return np.random.default_rng([self.seed, *purpose.encode()])

    def run_trials(
        self,
        stage: str,
        dataset: SupervisedDataset,
        splits: list[Split],
        candidates: list[tuple[Shape, int]],
    ) -> list[Trial]:
        """Train each (shape, seed) of `candidates` on `splits` of `dataset`.

        `stage` labels the jobs for the runner.
        """
        trainers = [create_trainer(dataset, split, self.training_config) for split in splits]
        epochs = self.compute_epoch_limit(len(dataset), [shape for shape, _ in candidates])
        jobs = [(trainer, *candidate) for candidate in candidates for trainer in trainers]
        fits = iter(list(self.runner(stage, lambda job: job[0].fit(job[1], epochs, job[2]), jobs)))
        return [Trial(dataset, splits, [next(fits) for _ in splits]) for _ in candidates]

    def run_trial(
        self, stage: str, dataset: SupervisedDataset, splits: list[Split], shape: Shape
    ) -> Trial:
        """Train `shape` on `splits` of `dataset`. `stage` labels the jobs for the runner."""
        return self.run_trials(stage, dataset, splits, [(shape, self.seed)])[0]


def select_search_rows(experiment: Experiment, dataset: SupervisedDataset) -> SupervisedDataset:
    """Return the rows of `dataset` before its first test block, subsampled by `experiment`."""
    row_count = compute_fold_starts(len(dataset))[0] - dataset.horizon
    return dataset.select_rows(
        subsample_indices(row_count, SEARCH_ROWS, experiment.create_generator("search"))
    )


def search_shapes(
    experiment: Experiment, dataset: SupervisedDataset, shapes: list[Shape]
) -> list[float]:
    """Return the walk-forward loss of each of `shapes`, trained by `experiment`.

    `dataset` must come from `select_search_rows`, so that it contains no test rows.
    """
    splits = split_walk_forward(len(dataset), dataset.horizon)
    candidates = [(shape, experiment.seed) for shape in shapes]
    trials = experiment.reduce_for_search().run_trials("Shapes", dataset, splits, candidates)
    return [trial.compute_loss() for trial in trials]
