"""The negative control: a model that reads the true inputs but trains on other cases' targets.

Its score measures the procedure alone, without any dependence between inputs and target.
"""

from typing import Final

from engine.jit.arithmetic import sample_uniform
from engine.jit.decorators import Record, define_record, jit_kernel

RESERVOIR_SIZE: Final = 512

TARGET_RESERVOIR = define_record(count="i8", targets=("f8", RESERVOIR_SIZE))


@jit_kernel
def sample_target(reservoir: Record, random: Record, actual: float) -> float:
    """Add `actual` to `reservoir`, and draw with `random` uniformly from all targets so far."""
    count = reservoir.count = reservoir.count + 1
    index = count - 1 if count <= RESERVOIR_SIZE else int(sample_uniform(random) * count)
    if index < RESERVOIR_SIZE:
        reservoir.targets[index] = actual
    return float(reservoir.targets[int(sample_uniform(random) * min(count, RESERVOIR_SIZE))])
