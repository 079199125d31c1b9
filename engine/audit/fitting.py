"""Training of one network on one split, and the resulting predictor."""

import math
from dataclasses import dataclass
from typing import Any, Final, Literal, Self

import numpy as np

from engine.audit import normalization, training
from engine.audit.capacity import Shape
from engine.audit.dataset import SupervisedDataset
from engine.audit.scaler import Scaler
from engine.audit.scheduler import PLATEAU_SCHEDULER
from engine.audit.splits import Split
from engine.audit.training import TrainingData
from engine.jit.decorators import Floats, Record, Records
from engine.network import mlp

MODEL_DEFAULTS: Final[dict[str, dict[str, Any]]] = {
    "auto": {
        "adam": True,
        "rate": 0.012,
        "momentum": 0.9,
        "decay": 1e-5,
        "delta_clip": 1.0,
        "step_clip": 0.1,
        "slope_floor": 1e-3,
        "shadow_rate": 0.03,
        "batch": 8,
    },
    "classic": {"rate": 0.5, "momentum": 0.9, "delta_clip": 1.0, "step_clip": 1.0, "batch": 1},
}
PLATEAU_EPOCHS: Final = 8
"""Epochs without progress before each scheduler action, at a batch size of 1."""


@dataclass(frozen=True, kw_only=True)
class TrainingConfig:
    """Training settings for every network of an audit. None selects the default of `model`."""

    model: Literal["auto", "classic"] = "auto"
    sigmoid_hidden: bool = False
    sigmoid_output: bool = False
    shared_scale: bool = False
    lr: float | None = None
    momentum: float | None = None
    weight_decay: float | None = None
    batch: int | None = None

    @property
    def is_auto(self) -> bool:
        """Whether `model` is "auto"."""
        return self.model == "auto"

    def build_network(self, shape: Shape) -> mlp.Network:
        """Return an untrained network of `shape` with these settings."""
        hidden = mlp.RELU if self.is_auto and not self.sigmoid_hidden else mlp.SIGMOID
        network = mlp.build_network(
            shape, hidden, mlp.SIGMOID if self.sigmoid_output else mlp.LINEAR
        )
        overrides = {
            "rate": self.lr,
            "momentum": self.momentum,
            "decay": self.weight_decay,
            "batch": self.batch,
        }
        for name, value in (*MODEL_DEFAULTS[self.model].items(), *overrides.items()):
            if value is not None:
                network.training[name] = value
        return network


@dataclass(frozen=True)
class Predictor:
    """A trained network with its scaler and its frozen normalization statistics."""

    shape: Shape
    network: mlp.Network
    statistics: Records
    scaler: Scaler

    @classmethod
    def allocate_empty(cls, shape: Shape, training_config: TrainingConfig) -> Self:
        """Return an untrained predictor of `shape`, built as `training_config` specifies."""
        statistics = normalization.allocate_statistics(shape[0])
        return cls(
            shape,
            training_config.build_network(shape),
            statistics,
            Scaler.allocate_empty(shape[0], shape[-1]),
        )

    def predict(self, inputs: Floats) -> Floats:
        """Return a row of outputs for each row of `inputs`. Both are unscaled."""
        if inputs.shape[1:] != self.shape[:1]:
            raise ValueError(f"inputs must have shape (n, {self.shape[0]}); got {inputs.shape}")
        outputs = np.zeros((len(inputs), self.shape[-1]))
        features = np.zeros(self.shape[0], np.float32)
        scaled = self.scaler.scale_inputs(inputs)
        training.predict_rows(self.network, self.statistics, scaled, features, outputs)
        return self.scaler.unscale_targets(outputs)

    def compute_loss(self, inputs: Floats, targets: Floats) -> float:
        """Return the training loss function for the unscaled `inputs` and `targets`."""
        scaled = self.scaler.scale_inputs(inputs), self.scaler.scale_targets(targets)
        rows = np.arange(len(inputs))
        data = TrainingData(*scaled, rows[:0], rows, False)
        workspace = training.allocate_workspace(self.shape, class_count=0)
        return training.score_best_weights(self.network, self.statistics, data, workspace)

    def get_arrays(self) -> dict[str, Any]:
        """Return writable views of the predictor's state, by their names in a saved model."""
        return {
            "weights": self.network.parameters[mlp.LAST_GOOD],
            "normals": self.statistics,
            "inputs": self.scaler.input_bounds,
            "targets": self.scaler.target_bounds,
            "fillers": self.scaler.fill_values,
            "centre": self.scaler.center,
            "spread": self.scaler.spread,
        }


@dataclass(frozen=True)
class FitResult(Predictor):
    """A predictor with its final scheduler state and its validation loss by epoch."""

    scheduler: Record
    loss_curve: Floats


@dataclass(frozen=True)
class FoldTrainer:
    """One scaled split, on which any number of networks can be trained."""

    training_config: TrainingConfig
    scaler: Scaler
    data: TrainingData
    class_count: int

    def fit(self, shape: Shape, epochs: int, seed: int) -> FitResult:
        """Train a network of `shape` for at most `epochs`, with random state `seed`."""
        network = self.training_config.build_network(shape)
        network.training["random"]["state"] = seed
        scheduler = np.zeros(1, PLATEAU_SCHEDULER)[0]
        if self.training_config.is_auto:
            # Batch size B takes B times fewer steps, so scale the learning rate and the plateau
            # limit by sqrt(B) each.
            batch_factor = math.sqrt(network.training["batch"])
            network.training["rate"] *= batch_factor
            scheduler["plateau_epoch_limit"] = round(PLATEAU_EPOCHS * batch_factor)
        scheduler["base_rate"] = network.training["rate"]
        scheduler["best_loss"] = scheduler["reference_loss"] = np.inf
        workspace = training.allocate_workspace(shape, self.class_count)
        statistics, loss_curve = normalization.allocate_statistics(shape[0]), np.zeros(epochs + 1)
        data = self.data._replace(train=self.data.train.copy())
        training.train_network(network, statistics, scheduler, data, workspace, loss_curve)
        return FitResult(
            shape,
            network,
            statistics,
            self.scaler,
            scheduler,
            loss_curve[: scheduler["epochs"] + 1],
        )


def create_trainer(
    dataset: SupervisedDataset, split: Split, training_config: TrainingConfig
) -> FoldTrainer:
    """Return a trainer for `split` of `dataset` that uses `training_config`.

    The scaler is fitted to the training and validation rows only. Test rows are not copied.
    """
    fit_rows = split.fit_rows
    inputs, targets = dataset.inputs[fit_rows], dataset.targets[fit_rows]
    scaler = Scaler.fit(
        inputs,
        targets,
        shared=training_config.shared_scale,
        classify=dataset.classify,
        standardize=training_config.is_auto
        and not (training_config.sigmoid_output or dataset.classify),
    )
    data = TrainingData(
        scaler.scale_inputs(inputs),
        scaler.scale_targets(targets),
        np.searchsorted(fit_rows, split.train),
        np.searchsorted(fit_rows, split.validation),
        training_config.shared_scale,
    )
    return FoldTrainer(training_config, scaler, data, max(targets.shape[1], 2) * dataset.classify)
