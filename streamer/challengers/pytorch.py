"""A PyTorch module as a `--challenger`. It needs the extra `torch`."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Final, NamedTuple

import numpy as np
import structlog
import torch
from torch import nn

_FUNCTIONS: Final = {nn.ReLU: "relu", nn.LeakyReLU: "relu", nn.Tanh: "tanh", nn.Sigmoid: "sigmoid"}
_MAX_DEVIATIONS: Final = 10.0
_EXCESSIVE_SATURATION: Final = 0.6
"""A healthy ReLU layer can have half of its units inactive."""
_MIN_HALVING_INTERVAL: Final = 500
"""In cases. Reinitialized units need this long to show whether they die again."""
_MAX_HALVINGS: Final = 10


class _HiddenLayer(NamedTuple):
    function: str
    outputs: torch.Tensor
    previous: nn.Module | None
    following: nn.Module
    """With `previous`, the nearest modules in the forward pass that have weights."""


class TorchChallenger:
    """Trains `module` on one case at a time, and exposes its hidden layers by forward hooks.

    Args:
        module: Takes a batch of one row, with a column for each of `inputs`. It returns one number,
            or a logit for each of `classes`.
        optimizer: One over the parameters of `module`.
        inputs: The names of the numeric features. A missing one is given its running mean.
        classes: The target's classes, if it is not a number.
        loss: Takes the output and the target. The default is the mean squared error, or the cross
            entropy for `classes`.
        reinitialize: Whether to reinitialize dead units that lie between two `nn.Linear` modules.
            At too high a learning rate they would only die again, so that is then halved too.

    Features and a numeric target are standardized by their running means and deviations.
    """

    def __init__(
        self,
        module: nn.Module,
        optimizer: torch.optim.Optimizer,
        inputs: Sequence[str],
        *,
        classes: Sequence[Any] | None = None,
        loss: Callable[[torch.Tensor, torch.Tensor], torch.Tensor] | None = None,
        reinitialize: bool = False,
    ) -> None:
        self.module, self.optimizer = module, optimizer
        self._inputs, self._classes = list(inputs), list(classes or ())
        self._loss = loss or (nn.CrossEntropyLoss() if classes else nn.MSELoss())
        self._reinitializes = reinitialize
        self._reinitialization_count = self._halving_count = self._cases_since_halving = 0
        self._initial_rates = [float(group["lr"]) for group in optimizer.param_groups]
        self._moments = np.zeros((3, len(inputs) + 1))
        """Counts, means and sums of squared deviations, of each input and then the target."""
        self._calls: list[tuple[nn.Module, torch.Tensor]] = []
        """The leaf modules of the last training pass, with their outputs."""
        for child in module.modules():
            if not list(child.children()):
                child.register_forward_hook(self._record_call)

    def _record_call(self, module: nn.Module, _inputs: Any, output: torch.Tensor) -> None:
        if torch.is_grad_enabled():
            self._calls.append((module, output))

    def predict_one(self, x: Mapping[str, Any]) -> float | dict[Any, float]:
        """Return the prediction for the features `x`: a number, or each class's probability."""
        self.module.eval()
        with torch.no_grad():
            output = self.module(self._standardize(self._read_values(x))[:, :-1])
        if self._classes:
            return dict(zip(self._classes, output.flatten().softmax(0).tolist(), strict=True))
        return float(self._moments[1, -1] + self._get_deviations()[-1] * output.item())

    def learn_one(self, x: Mapping[str, Any], y: Any) -> None:
        """Take one step of the optimizer on the features `x` and the target `y`."""
        values = self._read_values(x, math.nan if self._classes else y)
        counts, means, squares = self._moments
        counts += ~np.isnan(values)
        deviations = np.nan_to_num(values - means)
        means += deviations / np.maximum(counts, 1)
        squares += deviations * np.nan_to_num(values - means)
        row = self._standardize(values)
        target = torch.tensor([self._classes.index(y)]) if self._classes else row[:, -1:]
        self._calls.clear()
        self.module.train()
        self.optimizer.zero_grad()
        self._loss(self.module(row[:, :-1]).reshape(1, -1), target).backward()
        self.optimizer.step()
        self._cases_since_halving += 1

    def _read_values(self, x: Mapping[str, Any], y: float = math.nan) -> Any:
        return np.array([*(x.get(name, math.nan) for name in self._inputs), y], float)

    def _get_deviations(self) -> Any:
        return np.sqrt(self._moments[2] / np.maximum(self._moments[0], 1))

    def _standardize(self, values: Any) -> torch.Tensor:
        deviations = self._get_deviations()
        scores = np.nan_to_num(values - self._moments[1]) / np.where(deviations, deviations, np.inf)
        clipped = scores.clip(-_MAX_DEVIATIONS, _MAX_DEVIATIONS)
        return torch.tensor(clipped[np.newaxis], dtype=torch.get_default_dtype())

    def _list_hidden_layers(self) -> list[_HiddenLayer]:
        """An activation that no weights follow is the output's, which may saturate."""
        layers, previous = [], None
        activation: tuple[str, torch.Tensor] | None = None
        for module, output in self._calls:
            if function := _FUNCTIONS.get(type(module)):
                activation = function, output
            elif next(module.parameters(), None) is not None:
                if activation:
                    layers.append(_HiddenLayer(*activation, previous, module))
                previous, activation = module, None
        return layers

    def get_activations(self) -> list[tuple[str, Any]]:
        """Return the function and the outputs of each hidden layer in the last `learn_one`."""
        layers = self._list_hidden_layers()
        return [(layer.function, layer.outputs.detach().numpy()) for layer in layers]

    def reinitialize_units(
        self, layer_index: int, units: list[int], means: list[float], saturation: float
    ) -> bool:
        """Redraw the incoming weights of `units`, whose mean outputs were `means`.

        Their outgoing weights become 0, and the next biases take over their contribution, so the
        prediction does not jump. `saturation` is the fraction of the layer `layer_index` that is
        saturated. Return False if the layer is left as it is.
        """
        _, outputs, previous, following = self._list_hidden_layers()[layer_index]
        if not (isinstance(previous, nn.Linear) and isinstance(following, nn.Linear)):
            return False
        widths = {previous.out_features, outputs.numel(), following.in_features}
        if not self._reinitializes or len(widths) > 1:
            return False
        self._reinitialization_count += 1
        generator = torch.Generator().manual_seed(self._reinitialization_count)
        bound = math.sqrt(3 / previous.in_features)
        weights = torch.empty(len(units), previous.in_features)
        with torch.no_grad():
            if not all(parameter.isfinite().all() for parameter in self.module.parameters()):
                self._reset_module()
                means = [0.0] * len(units)
            if following.bias is not None:
                contribution = following.weight[:, units] @ torch.tensor(means)
                following.bias.add_(contribution.nan_to_num(0.0, 0.0, 0.0))
            self._assign(following.weight, (slice(None), units), 0.0)
            self._assign(
                previous.weight, units, weights.uniform_(-bound, bound, generator=generator)
            )
            if previous.bias is not None:
                self._assign(previous.bias, units, 0.0)
        is_due = self._cases_since_halving >= _MIN_HALVING_INTERVAL
        if saturation >= _EXCESSIVE_SATURATION and is_due and self._halving_count < _MAX_HALVINGS:
            self._halve_learning_rates(1)
            rate = self.optimizer.param_groups[0]["lr"]
            structlog.get_logger().warning(
                "halved the learning rate", layer=layer_index + 1, lr=rate
            )
        return True

    def _reset_module(self) -> None:
        """One weight that has diverged would spread to any that are redrawn."""
        self.optimizer.state.clear()
        for child in self.module.modules():
            if reset_parameters := getattr(child, "reset_parameters", None):
                reset_parameters()

    def _halve_learning_rates(self, count: int) -> None:
        self._halving_count, self._cases_since_halving = self._halving_count + count, 0
        for group in self.optimizer.param_groups:
            group["lr"] /= 2**count

    def _assign(self, parameter: torch.Tensor, index: Any, values: torch.Tensor | float) -> None:
        """Set `parameter[index]`, and clear the optimizer's moments for those weights."""
        parameter[index] = values
        for buffer in self.optimizer.state.get(parameter, {}).values():
            if isinstance(buffer, torch.Tensor) and buffer.shape == parameter.shape:
                buffer[index] = 0.0

    def get_state(self) -> dict[str, Any]:
        """Return the weights, the optimizer's moments and the scaling, as plain data.

        Hyperparameters are left out, so a change of them in the factory applies after a restart.
        """
        optimizer_state = self.optimizer.state_dict()["state"]
        return {
            "module": _convert_to_arrays(self.module.state_dict()),
            "optimizer": {i: _convert_to_arrays(state) for i, state in optimizer_state.items()},
            "inputs": self._inputs,
            "moments": self._moments,
            "reinitialization_count": self._reinitialization_count,
            "initial_rates": self._initial_rates,
            "halving_count": self._halving_count,
            "cases_since_halving": self._cases_since_halving,
        }

    def set_state(self, state: dict[str, Any]) -> None:
        """Continue from `state`, a result of `get_state`. Raises if the model has changed shape."""
        if state["inputs"] != self._inputs:
            raise ValueError(f"the saved inputs are {state['inputs']}, not {self._inputs}")
        self.module.load_state_dict(_convert_to_tensors(state["module"]))
        moments = {i: _convert_to_tensors(saved) for i, saved in state["optimizer"].items()}
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": moments})
        self._moments = state["moments"]
        self._reinitialization_count = state["reinitialization_count"]
        if self._reinitializes and state["initial_rates"] == self._initial_rates:
            self._halve_learning_rates(state["halving_count"])
        self._cases_since_halving = state["cases_since_halving"]


def _convert_to_arrays(values: Mapping[str, Any]) -> dict[str, Any]:
    return {k: v.numpy() if isinstance(v, torch.Tensor) else v for k, v in values.items()}


def _convert_to_tensors(values: Mapping[str, Any]) -> dict[str, Any]:
    return {k: torch.tensor(v) if isinstance(v, np.ndarray) else v for k, v in values.items()}
