"""Generated series whose signal is a motif at a varying lag."""

import numpy as np

from engine.jit.decorators import Floats

MOTIF = np.array([1.0, -1.0, -1.0, 1.0, -1.0])
MOTIF_KINDS = ("target", "input", "presence")


def generate_motif_series(kind: str, count: int, seed: int) -> tuple[dict[str, Floats], Floats]:
    """Return the inputs and the target of `count` cases of `kind`, drawn with `seed`.

    In the first two kinds, MOTIF or its negative occurs in the noise of the target or of an input.
    A cue follows 2 to 16 cases later, and the next three targets take the motif's sign. In
    `presence`, the target is the product of a second input's last value and of whether the motif
    has occurred in the last 16 cases.
    """
    random = np.random.default_rng(seed)
    length = count + 64
    target, carrier = 0.2 * random.normal(size=(2, length))
    source = target if kind == "target" else carrier
    is_present, start = np.zeros(length), 0
    while start < count:
        end, sign = start + len(MOTIF), random.choice((-1.0, 1.0))
        if kind == "presence":
            source[start:end] += MOTIF * sign
            is_present[end : end + 16] = 0.5 + 0.5 * sign
            start = end + random.integers(2, 17)
            continue
        cue = end + random.integers(2, 17)
        source[start:end] += MOTIF * sign
        source[cue] += 2.0
        target[cue + 1 : cue + 4] += 2.0 * sign
        start = cue + 4 + random.integers(0, 4)
    inputs = {} if kind == "target" else {"carrier": carrier[:count]}
    if kind == "presence":
        drive = random.normal(size=length)
        target += is_present * np.roll(drive, 1)
        inputs["drive"] = drive[:count]
    return inputs, target[:count]
