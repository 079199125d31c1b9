"""The components of `auto` that `ModelConfig.without` can disable, for ablation studies."""

from typing import Final

AUTO_COMPONENTS: Final = ("network", "gate", "linear", "blend", "guard", "reinit")
# The bit of each. Saved models hold them.
NETWORK: Final = 1
GATE: Final = 2
LINEAR: Final = 4
EXPERT_WEIGHTS: Final = 128
OUTLIER_FILTER: Final = 256
REINITIALIZATION: Final = 512
_BITS: Final = (NETWORK, GATE, LINEAR, EXPERT_WEIGHTS, OUTLIER_FILTER, REINITIALIZATION)


def compute_component_mask(without: tuple[str, ...]) -> int:
    """Return a mask in which only the bits of the `AUTO_COMPONENTS` in `without` are clear."""
    if unknown := set(without) - set(AUTO_COMPONENTS):
        raise ValueError(f"auto has no component named {', '.join(sorted(unknown))}")
    return 1023 - sum(_BITS[AUTO_COMPONENTS.index(name)] for name in set(without))
