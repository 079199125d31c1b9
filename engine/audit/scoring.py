"""Scores of any predictions for the test rows, against the baselines."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from engine.audit.baselines import compute_best_baseline_errors
from engine.audit.dataset import SupervisedDataset, Table, decode_labels
from engine.audit.significance import SIGNIFICANCE_LEVEL, compute_gain_p_value
from engine.audit.splits import Split
from engine.audit.training import MIN_CASES_FOR_RECALL, MIN_RECALL
from engine.jit.decorators import Floats, Integers


@dataclass(frozen=True)
class BaselineResult:
    """A baseline's test MAE, compared with the model's. Field names are card JSON keys."""

    mae: float
    p_value: float
    """The p-value of the model's gain over the baseline."""
    beaten: bool
    verdict: str
    """better if `beaten`, worse if the model's loss is significant, and otherwise undecided."""


@dataclass(frozen=True)
class ClassRecall:
    """The test case count and recall of one class. Field names are card JSON keys."""

    cases: int
    recall: float | None


@dataclass(frozen=True, kw_only=True)
class Scores:
    """One model's results on the test rows."""

    predictions: Floats
    """By row and target, in the units of a `Table`'s targets."""
    errors: Floats
    no_change: BaselineResult
    mean: BaselineResult
    best: BaselineResult
    """Of the simple rule with the lowest recent error, chosen anew before each row."""
    recalls: list[ClassRecall]

    @property
    def ignored_classes(self) -> list[int]:
        """The codes of the classes whose test recall is below MIN_RECALL."""
        return [
            code
            for code, result in enumerate(self.recalls)
            if result.cases >= MIN_CASES_FOR_RECALL and (result.recall or 0) < MIN_RECALL
        ]

    @property
    def passed(self) -> bool:
        """Whether no-change and the mean are beaten, and no class is ignored."""
        return self.no_change.beaten and self.mean.beaten and not self.ignored_classes


@dataclass(frozen=True)
class Scorer:
    """The test rows of `table`, with the baselines' errors on them."""

    table: Table
    dataset: SupervisedDataset
    rows: Integers
    """Indices into `table`."""
    baseline_errors: dict[str, Floats]
    best_baseline: str

    @classmethod
    def build(cls, table: Table, dataset: SupervisedDataset, splits: list[Split]) -> Self:
        """Return the scorer of the test rows of `splits` in `dataset`, which is from `table`."""
        rows = np.concatenate([split.test for split in splits])
        table_rows = rows + len(table.targets) - len(dataset)
        best_errors, best_name = compute_best_baseline_errors(table, dataset.horizon, table_rows)
        # For classes, the mean decodes to the majority class.
        means = [dataset.actual[split.fit_rows].mean(axis=0) for split in splits]
        mean_predictions = np.repeat(means, [len(split.test) for split in splits], axis=0)
        errors = {
            "no_change": dataset.compute_errors(dataset.no_change[rows], rows),
            "mean": dataset.compute_errors(mean_predictions, rows),
            "best": best_errors,
        }
        return cls(table, dataset, table_rows, errors, best_name)

    def compute_errors(self, predictions: Floats, rows: Integers) -> Floats:
        """Return the errors of `predictions` for the table's `rows`. A wrong class counts as 1."""
        errors: Floats = np.abs(predictions - self.table.targets[rows])
        return np.sign(errors) if self.table.class_count else errors

    def score_outputs(self, outputs: Floats) -> Scores:
        """Score a network's `outputs` for the test rows, in which classes are encoded."""
        classify = self.dataset.classify
        return self.score_predictions(
            1.0 * decode_labels(outputs)[:, None] if classify else outputs
        )

    def score_predictions(self, predictions: Floats) -> Scores:
        """Score `predictions` for the test rows: numbers or class codes, by row and target."""
        errors, actual = self.compute_errors(predictions, self.rows), self.table.targets[self.rows]
        hits = [errors[actual == code] == 0 for code in range(self.table.class_count)]
        return Scores(
            predictions=predictions,
            errors=errors,
            recalls=[ClassRecall(len(h), float(h.mean()) if len(h) else None) for h in hits],
            **{
                name: self.compare_errors(errors, baseline_errors)
                for name, baseline_errors in self.baseline_errors.items()
            },
        )

    def compute_scaled_errors(self, errors: Floats) -> Floats:
        """Return the mean of each row of `errors`, with the targets weighted equally."""
        scaled: Floats = (errors / self.dataset.compute_target_scales()).mean(axis=1)
        return scaled

    def compare_errors(self, errors: Floats, baseline_errors: Floats) -> BaselineResult:
        """Test `errors` against `baseline_errors`, which are of the same rows."""
        gains, horizon = self.compute_scaled_errors(baseline_errors - errors), self.dataset.horizon
        p_value = compute_gain_p_value(gains, horizon)
        is_beaten = p_value <= SIGNIFICANCE_LEVEL
        is_worse = compute_gain_p_value(-gains, horizon) <= SIGNIFICANCE_LEVEL
        verdict = "better" if is_beaten else "worse" if is_worse else "undecided"
        return BaselineResult(float(baseline_errors.mean()), p_value, is_beaten, verdict)

    def has_clear_gain(self, errors: Floats, baseline_errors: Floats, min_gain: float) -> bool:
        """Return whether `errors` are below `baseline_errors` by the fraction `min_gain`.

        The test is strict enough to be tried on five models.
        """
        scaled, baseline = map(self.compute_scaled_errors, (errors, baseline_errors))
        p_value = compute_gain_p_value(baseline - scaled, self.dataset.horizon)
        is_large = bool(scaled.mean() <= (1 - min_gain) * baseline.mean())
        return is_large and p_value <= SIGNIFICANCE_LEVEL / 5
