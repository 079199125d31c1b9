"""The interface of a model, and the only dispatch on its kind.

Each kind is a module with four compiled functions, which take the model's `state`:

- `observe_target(state, actual, after_gap)` adds the target of a case to the history.
- `observe_inputs(state, new_mask, row_after_gap, after_gap)` adds the current value of each input
  to the history. Fields are shared, so it advances only those of the slots in `new_mask`. A gap
  precedes the whole row if `row_after_gap`, and this model's case if `after_gap`.
- `predict_target(state, index, time)` predicts the case at `time` from the history, and stores
  under the forecast `index` what training will need. It returns the prediction, that of the
  network alone, and the predicted class's probability or NaN.
- `train_model(state, index, actual, last_value, network_prediction)` trains on the forecast
  `index`, issued when the target was `last_value`. It returns the result of `monitor_network`.

Its `FEATURE_COUNTS` are the number of features from the target, and the number for each input.
Its `WINDOW_COLUMNS` are those of the first that a front end reads, beside all of the second.
"""

from typing import Any, Final

from engine.jit.decorators import jit_kernel
from engine.jit.state_accessor import State
from engine.models import auto_classifier, auto_regressor, classic_classifier, classic_regressor
from engine.models.config import ModelConfig

KINDS: Final = (auto_regressor, auto_classifier, classic_regressor, classic_classifier)
AUTO_REGRESSOR, AUTO_CLASSIFIER, CLASSIC_REGRESSOR, CLASSIC_CLASSIFIER = range(len(KINDS))


def get_kind(config: ModelConfig) -> int:
    """Return the index in `KINDS` of the module that implements `config`."""
    if config.model == "auto":
        return AUTO_CLASSIFIER if config.classify else AUTO_REGRESSOR
    return CLASSIC_CLASSIFIER if config.classify else CLASSIC_REGRESSOR


def reads_trunk(config: ModelConfig) -> bool:
    """Return whether `config` is that of a head that takes its inputs' features from its trunk."""
    return config.is_head and get_kind(config) == AUTO_REGRESSOR


@jit_kernel
def count_target_expansions(state: State) -> int:
    """Return how often the target's bounds in `state` have expanded. A class has no bounds."""
    if state.core.plan.kind == AUTO_REGRESSOR:
        return int(state.trunk.target_history.series.bounds.expansions)
    if state.core.plan.kind == CLASSIC_REGRESSOR:
        return int(state.classic_regressor.target_bounds.expansions)
    return 0


def _make_dispatcher(name: str) -> Any:
    first, second, third, fourth = (getattr(module, name) for module in KINDS)

    def dispatch_call(state: State, *arguments: Any) -> Any:
        kind = state.core.plan.kind
        if kind == AUTO_REGRESSOR:
            return first(state, *arguments)
        if kind == AUTO_CLASSIFIER:
            return second(state, *arguments)
        if kind == CLASSIC_REGRESSOR:
            return third(state, *arguments)
        return fourth(state, *arguments)

    dispatch_call.__qualname__ = name
    return jit_kernel(dispatch_call)


observe_target = _make_dispatcher("observe_target")
observe_inputs = _make_dispatcher("observe_inputs")
predict_target = _make_dispatcher("predict_target")
train_model = _make_dispatcher("train_model")
