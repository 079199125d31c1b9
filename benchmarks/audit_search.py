"""The shape search compared with scikit-learn: `python -m benchmarks.audit_search`.

Both get the same shapes, folds, rows and epoch limit, on one thread. Each selects a shape, which is
then trained on the audit's folds and scored on rows that the search did not use. With DIRECTORY,
the last rows of its regression sets are searched too, at horizon 1.
"""

import time
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import click
import numpy as np
from sklearn.compose import TransformedTargetRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import SimpleImputer
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from benchmarks import audit_files
from benchmarks.sets import geometric_mean, print_header, print_row, read_manifest
from engine.audit.capacity import (
    Shape,
    compute_iteration_budget,
    compute_weight_budget,
    generate_candidate_shapes,
)
from engine.audit.dataset import SupervisedDataset, build_dataset
from engine.audit.experiment import Experiment, search_shapes, select_search_rows
from engine.audit.fitting import TrainingConfig
from engine.audit.procedure import AuditConfig
from engine.audit.splits import Split, split_walk_forward
from engine.jit.decorators import Floats

PEERS = {
    "defaults": {},
    "tuned": {"learning_rate_init": 0.01, "early_stopping": True, "validation_fraction": 0.2},
}
"""Settings of MLPRegressor. The second has the audit's rate and keeps its best weights too."""


@dataclass(frozen=True)
class Comparison:
    """One dataset, with the splits and shapes that both searches use."""

    dataset: SupervisedDataset
    splits: list[Split]
    shapes: list[Shape]
    experiment: Experiment

    def measure_audit(self) -> tuple[float, float]:
        """Return the CPU seconds of the audit's search, and the test MAE of its shape."""
        start = time.process_time()
        losses = search_shapes(
            self.experiment, select_search_rows(self.experiment, self.dataset), self.shapes
        )
        seconds = time.process_time() - start
        trial = self.experiment.run_trial(
            "", self.dataset, self.splits, self.shapes[np.argmin(losses)]
        )
        return seconds, float(trial.compute_errors().mean())

    def measure_peer(self, settings: dict[str, object]) -> tuple[float, float]:
        """Return the same for MLPRegressor with `settings`."""
        start = time.process_time()
        search_dataset = select_search_rows(self.experiment, self.dataset)
        folds = split_walk_forward(len(search_dataset), search_dataset.horizon)
        epochs = self.experiment.reduce_for_search().compute_epoch_limit(
            len(search_dataset), self.shapes
        )
        residuals = [
            _compute_residuals(search_dataset, folds, shape, epochs, settings)
            for shape in self.shapes
        ]
        chosen = self.shapes[
            np.argmin([np.square(shape_residuals).mean() for shape_residuals in residuals])
        ]
        seconds = time.process_time() - start
        epochs = self.experiment.compute_epoch_limit(len(self.dataset), [chosen])
        errors = abs(_compute_residuals(self.dataset, self.splits, chosen, epochs, settings))
        return seconds, float(errors.mean())


def _compute_residuals(
    dataset: SupervisedDataset,
    splits: list[Split],
    shape: Shape,
    epochs: int,
    settings: dict[str, object],
) -> Floats:
    network = MLPRegressor(hidden_layer_sizes=shape[1:-1], max_iter=epochs, random_state=0)
    pipeline = make_pipeline(SimpleImputer(), StandardScaler(), network.set_params(**settings))
    model = TransformedTargetRegressor(pipeline, transformer=StandardScaler())
    inputs, targets = dataset.inputs, dataset.targets[:, 0]
    residuals = []
    for split in splits:
        model.fit(inputs[split.fit_rows], targets[split.fit_rows])
        residuals.append(model.predict(inputs[split.test]) - targets[split.test])
    return np.concatenate(residuals)


def build_comparison(dataset: SupervisedDataset) -> Comparison:
    """Return the comparison on `dataset`, with the audit's default budgets."""
    splits = split_walk_forward(len(dataset), dataset.horizon)
    rows = len(splits[-1].fit_rows)
    budget = compute_weight_budget(*dataset.outer_widths, rows, AuditConfig.weights_per_row)
    shapes = generate_candidate_shapes(*dataset.outer_widths, budget)
    return Comparison(
        dataset,
        splits,
        shapes,
        Experiment(TrainingConfig(), compute_iteration_budget(rows), seed=0),
    )


def generate_datasets(
    directory: Path | None, row_count: int
) -> Iterator[tuple[str, SupervisedDataset]]:
    """Yield named datasets of `row_count` rows: synthetic ones, then those in `directory`."""
    for generate in (
        audit_files.generate_product,
        audit_files.generate_lagged_cycle,
        audit_files.generate_noise,
    ):
        yield (
            generate.__name__.removeprefix("generate_"),
            build_dataset(generate(0, row_count), 0, differencing=True),
        )
    for series in read_manifest(directory, "regression") if directory else ():
        inputs, target, _ = series.load()
        table = audit_files.build_table(
            target[-row_count:], **{n: column[-row_count:] for n, column in inputs.items()}
        )
        yield series.name, build_dataset(table, 1, differencing=True)


@click.command()
@click.argument("directory", required=False, type=click.Path(exists=True, path_type=Path))
@click.option("--rows", default=1000, type=click.IntRange(100), show_default=True)
def main(directory: Path | None, rows: int) -> None:
    """Print each peer's CPU time and test MAE relative to the audit's."""
    warnings.simplefilter("ignore", ConvergenceWarning)
    warnings.filterwarnings("ignore", "Skipping features")
    build_comparison(
        build_dataset(audit_files.generate_noise(0, 20), 0, differencing=True)
    ).measure_audit()  # loads the compiled code
    figures = [f"{peer}: {figure}" for peer in PEERS for figure in ("time", "error")]
    print("Each peer's CPU time and held-out MAE, over the audit's.")
    print_header("file", "audit's seconds", "audit's MAE", *figures)
    ratios = []
    with threadpool_limits(1):
        for name, dataset in generate_datasets(directory, rows):
            comparison = build_comparison(dataset)
            ours = comparison.measure_audit()
            ratios.append(
                np.ravel(
                    [np.divide(comparison.measure_peer(peer), ours) for peer in PEERS.values()]
                )
            )
            print_row(name, *ours, *ratios[-1])
    print_row("geometric mean", "", "", *map(geometric_mean, np.transpose(ratios)))


if __name__ == "__main__":
    main()
