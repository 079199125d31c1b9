"""A model with the learned state of another, and none of its scores or counts."""

from typing import Final

from engine.execution.model import Model
from engine.models.config import ModelConfig
from engine.network.mlp import copy_parameters
from engine.state.allocation import copy_leading_block
from engine.state.conversion import iterate_fields
from engine.state.field_table import FieldTable

_LEARNED_PATHS: Final = (
    *("core.clock.", "learner.", "training.", "units."),
    *("front_end", "windows"),
    *("regressor.", "covariance", "classic_regressor.", "classifier.", "class_history."),
    *("target_history.", "regressor_trunk.", "residual_profile"),
    *("slots.sampling.", "slots.applied_bounds.", "observations.baselines.class_counts"),
    *("evaluator.best.", "observations.rules."),
)
_CONFIGURED_PATHS: Final = ("training.rate", "training.momentum", "training.decay")
_EVENT_COUNTERS: Final = (".expansions", ".reinitialization_count", ".rollback_count")


def build_warm_started_model(
    trained: Model, config: ModelConfig, field_table: FieldTable | None = None
) -> Model:
    """Return a model of `config` that continues from `trained`.

    The two must agree on kind, task, horizon and shape. The model reads `field_table`, by default
    one of its own, to which the fields of `trained` are added if they are new.
    """
    model, source = Model(config, trained.size, field_table), FieldTable()
    source.add_fields(trained.inputs, trained.input_map.field_table)
    fields = source.get_fields()
    fields["drift"] = fields["series"]["bounds"]["expansions"] = 0
    model.input_map.restore_names(trained.inputs, trained.input_map.candidates, source)
    sources = dict(iterate_fields(trained.arrays))
    for path, field in iterate_fields(model.arrays):
        is_reset = path.startswith(_CONFIGURED_PATHS) or path.endswith(_EVENT_COUNTERS)
        if path.startswith(_LEARNED_PATHS) and not is_reset:
            field[...] = sources[path]
    arrays = model.arrays
    copy_parameters(sources["parameters"], arrays["parameters"])
    copy_leading_block(sources["signals"][: len(arrays["signals"])], arrays["signals"])
    if len(sources["parameters"]) != len(arrays["parameters"]):  # The optimizer is another one.
        arrays["training"]["moment_steps"] = 0
    return model
