import numpy as np

from tests.support.feeds import Replay

CHECKS = {"control_mae", "ensemble_spread", "importance", "collapsed_inputs", "leaking_inputs"}
NOISE = np.random.default_rng(0).standard_normal((600, 2)).tolist()


def summary_of(messages, **options):
    (entry,) = Replay(messages, target=["y"], horizon=0, **options).summary["streams"]
    return entry


def test_each_optional_check_brings_its_figure():
    messages = [{"y": 3 * used + 0.5 * idle**3, "used": used} for used, idle in NOISE]
    assert not CHECKS & summary_of(messages).keys()
    entry = summary_of(messages, control=True, importance=True, ensemble=3)
    assert entry["control_mae"] > 2 * entry["mae"]
    assert 0 < entry["ensemble_spread"] < entry["mae"] < entry["importance"]["used"]


def test_leaking_and_collapsed_inputs_are_counted():
    entry = summary_of([{"y": y, "copy": y, "c": c, "f": 1.8 * c + 32} for y, c in NOISE])
    assert (entry["leaking_inputs"], entry["collapsed_inputs"]) == (1, 2)
