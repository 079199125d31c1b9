import math

import numpy as np
import pytest

from engine.jit.approximations import approximate_exp, approximate_log


def test_the_exponential_has_eight_digits():
    for x in [0.0, -700.0, 700.0, *np.random.default_rng(0).normal(0, 20, 2000).tolist()]:
        assert approximate_exp(x) == pytest.approx(math.exp(x), rel=1e-8, abs=0)
    assert math.isnan(approximate_exp(math.nan))


def test_the_logarithm_has_eight_digits():
    for x in [1.0, 1e-300, 1e300, *np.random.default_rng(0).lognormal(0, 5, 2000).tolist()]:
        assert approximate_log(x) == pytest.approx(math.log(x), rel=1e-8, abs=0)
