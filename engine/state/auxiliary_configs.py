"""The configs of the models that run on the same rows as a model: control, ensemble, heads."""

from dataclasses import replace

from engine.diagnostics.auxiliary import SEED_STEP
from engine.models.config import Horizon, ModelConfig
from engine.models.dispatch import reads_trunk


def build_auxiliary_configs(config: ModelConfig) -> list[ModelConfig]:
    """Return the control of `config`, then its members. The model itself is the last member."""
    if not config.control and config.ensemble < 2:
        return []
    base = replace(config, judge=False, control=False, importance=False, ensemble=0)
    controls = [replace(base, shuffled=True)] if config.control else []
    seeds = (config.seed + SEED_STEP * member for member in range(1, config.ensemble))
    return controls + [replace(base, seed=seed % 2**64) for seed in seeds]


def build_head_config(trunk: ModelConfig, horizon: Horizon) -> ModelConfig:
    """Return the config of the head for `horizon` of a model with the config `trunk`."""
    config = replace(trunk, is_head=True, control=False, importance=False, ensemble=0)
    if reads_trunk(config):  # It reads the layers after the trunk's front end.
        config = replace(config, front_end=None)
    return config.with_horizon(horizon)
